# Runs the output through the trainers' own code. torch is no dependency of pretok, so these have their own venvs.
.PHONY: test-trainers
QUIETLY := install --quiet --disable-pip-version-check

test-trainers: .venv-trainers/.ready .venv-datasets3/.ready .venv-llamafactory/.ready .venv-axolotl/.ready .venv-verl/.ready
	.venv-trainers/bin/pytest -m trainers tests/trainers

# torch goes first and alone, so that no other package chooses its build. The CPU build is enough.
.venv-trainers/.ready: pyproject.toml constraints.txt tests/trainers/requirements.txt tests/trainers/no-deps.txt
	$(PYTHON) -m venv .venv-trainers
	.venv-trainers/bin/pip $(QUIETLY) $$(grep '^torch==' tests/trainers/requirements.txt)
	.venv-trainers/bin/pip $(QUIETLY) --constraint constraints.txt \
		--requirement tests/trainers/requirements.txt --editable .
	.venv-trainers/bin/pip $(QUIETLY) --no-deps --requirement tests/trainers/no-deps.txt
	touch $@

.venv-datasets3/.ready: tests/trainers/datasets3.txt
	$(PYTHON) -m venv .venv-datasets3
	.venv-datasets3/bin/pip $(QUIETLY) --requirement $<
	touch $@

.venv-llamafactory/.ready: tests/trainers/llamafactory.txt
	$(PYTHON) -m venv .venv-llamafactory
	.venv-llamafactory/bin/pip $(QUIETLY) $$(grep '^torch==' tests/trainers/requirements.txt)
	.venv-llamafactory/bin/pip $(QUIETLY) --no-deps --requirement $<
	touch $@

# axolotl asks for Python 3.12, but its loaders run on 3.11 too.
.venv-axolotl/.ready: tests/trainers/axolotl.txt
	$(PYTHON) -m venv .venv-axolotl
	.venv-axolotl/bin/pip $(QUIETLY) $$(grep '^torch==' tests/trainers/requirements.txt)
	.venv-axolotl/bin/pip $(QUIETLY) --no-deps --ignore-requires-python --requirement $<
	touch $@

.venv-verl/.ready: tests/trainers/verl.txt
	$(PYTHON) -m venv .venv-verl
	.venv-verl/bin/pip $(QUIETLY) $$(grep '^torch==' tests/trainers/requirements.txt)
	.venv-verl/bin/pip $(QUIETLY) --no-deps --requirement $<
	touch $@
