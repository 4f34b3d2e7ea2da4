// Words, numbers and dates in the reader's language.
import { STRINGS } from "./strings.js";

export const LANGUAGES = { en: "English", fr: "Français", es: "Español", pt: "Português" };
const wanted = [localStorage.getItem("language"), ...navigator.languages.map((each) => each.slice(0, 2))];
export const language = wanted.find((each) => each in LANGUAGES) ?? "en";
const column = Object.keys(LANGUAGES).indexOf(language) - 1;
const plurals = new Intl.PluralRules(language);
const regions = new Intl.DisplayNames([language], { type: "region" });
const numbers = new Intl.NumberFormat(language, { maximumSignificantDigits: 12 });

export const number = (value) => numbers.format(value);
export const short = new Intl.NumberFormat(language, { notation: "compact" }).format;
export const country = (letters) => regions.of(letters);

/** The English text is the key. In "one|many", {n} chooses. */
export function t(text, values = {}) {
  const forms = (STRINGS[text]?.[column] ?? text).split("|");
  const form = values.n !== 0 && plurals.select(values.n) === "one" ? forms[0] : forms.at(-1);
  return form.replace(/\{(\w+)\}/g, (_, name) =>
    typeof values[name] === "number" ? number(values[name]) : values[name],
  );
}

const UNITS = { year: 31557600, month: 2629800, day: 86400, hour: 3600, minute: 60, second: 1 };

function parts(duration) {
  const found = /^P(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?$/.exec(duration ?? "");
  return Object.keys(UNITS).flatMap((unit, at) => (found?.[at + 1] ? [[unit, Number(found[at + 1])]] : []));
}

export const seconds = (duration) => parts(duration).reduce((sum, [unit, count]) => sum + count * UNITS[unit], 0);

export function step(duration) {
  const words = ([unit, count]) => count.toLocaleString(language, { style: "unit", unit, unitDisplay: "long" });
  return parts(duration).map(words).join(" ");
}

/** A time with no zone is read as it is written. */
export const instant = (text) => Date.parse(/T[\d:.]+$/.test(text) ? `${text}Z` : text) / 1000;

export function ago(text) {
  const age = instant(text) - Date.now() / 1000;
  const [unit, length] = Object.entries(UNITS).find(([, each]) => Math.abs(age) >= each) ?? ["second", 1];
  return new Intl.RelativeTimeFormat(language, { numeric: "auto" }).format(Math.round(age / length), unit);
}

/** m3 s-1 as m³ s⁻¹. */
export function unit(text) {
  const raised = (power) => [...power].map((each) => "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"["-0123456789".indexOf(each)]).join("");
  return (text ?? "").replace(/^degC$/, "°C").replace(/(?<=\b[a-zA-Z]{1,2})-?\d\b/g, raised);
}

export const capital = (text) => text.charAt(0).toLocaleUpperCase(language) + text.slice(1);
