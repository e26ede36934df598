PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test docs versions bench programs

demo: $(VENV)/.base
	$(BIN)/naze demo --out naze-demo

test: $(VENV)/.test programs docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto

docs: $(VENV)/.docs
	$(BIN)/sphinx-build -q --fail-on-warning --fresh-env docs site

# The tests with every declared lower bound, and then with the newest releases, which some test tools would hold back.
# scikit-learn takes the frames of polars 2 only from 1.9, and scikit-survival cannot grow trees under 1.10.
versions: $(VENV)/.test programs
	$(BIN)/uv pip compile -q pyproject.toml --extra dask --extra hub --extra spark --no-deps \
		--resolution lowest-direct > $(VENV)/oldest.txt
	$(call tested,oldest,--constraint $(VENV)/oldest.txt "polars<2")
	$(BIN)/uv pip compile -q pyproject.toml --upgrade > $(VENV)/newest.txt
	$(call tested,newest,--upgrade --override $(VENV)/newest.txt,-k "not (survival and (forest or tree))")

define tested
	$(BIN)/uv venv -q --allow-existing --python $(BIN)/python .versions/$(1)
	$(BIN)/uv pip install -q --python .versions/$(1) -e ".[test]" $(2)
	.versions/$(1)/bin/pytest -q -n auto $(3)
endef

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

# The tests open reports in Chromium, and Spark needs Java. Where these cannot be installed, those tests are skipped.
programs:
	@needed="$$(command -v chromium >/dev/null || echo chromium) $$(command -v java >/dev/null || echo default-jre-headless)"; \
	if [ "$$needed" != " " ] && [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $$needed >/dev/null; \
	fi

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.docs $(VENV)/.test $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]" "pandas>=3"  # lifelines would hold it back
	touch $@
