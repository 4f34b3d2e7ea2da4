PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint fuzz bench lock vendor

demo: .venv/installed
	$(BIN)/hydrobroker demo $(ARGS)

test: .venv/installed-test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 -m "not slow and not cluster" $(ARGS)

lint: .venv/installed-lint
	$(BIN)/black --check --quiet .
	$(BIN)/ruff .
	$(BIN)/mypy
	$(BIN)/lint-imports

# It needs clang, whose libFuzzer atheris is built with.
fuzz: .venv/installed-test
	LIBFUZZER_LIB=$$(clang -print-file-name=libclang_rt.fuzzer_no_main-$$(uname -m).a) $(MAKE) .venv/installed-fuzz
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: .venv/installed-test .peers/installed .pycsw/installed
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(PIP) --editable .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(PIP) --editable '.[$*]'
	touch $@

# ulmo's own requirements no longer install, so it gets an environment of its own, with their successors.
# pywaterml needs an older NumPy than ours.
.peers/installed: constraints.txt
	$(PYTHON) -m venv .peers
	.peers/bin/python $(PIP) appdirs==1.4.4 beautifulsoup4==4.12.2 future==0.18.3 geojson==3.0.1 \
		suds-community==1.1.2 isodate lxml netCDF4 owslib pandas requests xarray
	.peers/bin/python $(PIP) --no-deps ulmo==0.8.8 dataretrieval==1.0.4
	.peers/bin/python -m pip install --quiet --disable-pip-version-check --only-binary numba,llvmlite \
		pywaterml==1.2.20 numba==0.57.1 numpy==1.24.4 pyproj==3.6.0
	touch $@

# pycsw and PyWPS need older libraries than ours.
.pycsw/installed: Makefile
	$(PYTHON) -m venv .pycsw
	.pycsw/bin/python -m pip install --quiet --disable-pip-version-check pycsw==2.6.1 owslib==0.28.1 click==8.1.3 \
		SQLAlchemy==1.4.48 lxml==4.9.2 shapely==2.0.1 pyproj==3.6.0 psycopg2-binary==2.9.6 gunicorn==20.1.0 \
		werkzeug==2.3.6 humanize==4.6.0 jinja2==3.1.2 jsonschema==4.17.3
	.pycsw/bin/python -m pip install --quiet --disable-pip-version-check --no-deps pywps==4.5.2 # fiona is not needed
	touch $@

# After changing the dependencies: install every extra into a new .venv, then run this.
lock:
	$(BIN)/python -m pip freeze --all --exclude-editable --exclude pip --exclude wheel > constraints.txt

# After changing broker/portal/package.json. Only this needs Node.js.
vendor:
	cd broker/portal && npm install --no-package-lock --silent && cd node_modules \
		&& cp leaflet/dist/leaflet.css uplot/dist/uPlot.iife.min.js uplot/dist/uPlot.min.css ../static/vendor \
		&& grep -v sourceMappingURL leaflet/dist/leaflet.js > ../static/vendor/leaflet.js \
		&& cp leaflet/LICENSE ../static/vendor/leaflet-licence.txt && cp uplot/LICENSE ../static/vendor/uplot-licence.txt
	rm -r broker/portal/node_modules
