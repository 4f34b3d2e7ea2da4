from functools import lru_cache


@lru_cache(maxsize=1024)
def country_code(name: str) -> str:
    """The ISO 3166 alpha-3 code for a code or an English name; empty if there is none."""
    import pycountry  # slow to import, and most commands never need it

    try:
        return str(pycountry.countries.lookup(name.strip()).alpha_3)
    except LookupError:
        return ""


def country_names(code: str) -> tuple[str, str]:
    """The short name and the official one."""
    import pycountry

    country = pycountry.countries.get(alpha_3=code)
    return getattr(country, "common_name", country.name), getattr(country, "official_name", country.name)


def country_letters(code: str) -> str:
    """The alpha-2 code, by which browsers know its name in any language."""
    import pycountry

    return str(pycountry.countries.get(alpha_3=code).alpha_2)
