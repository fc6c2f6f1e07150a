# `make help` lists the targets. Each one first builds .venv, if it is missing or stale.

PYTHON ?= python3

BIN := .venv/bin
READY := .venv/.ready

# $(call option,--flag,VARIABLE): the flag and the variable's text, quoted, if it was given on
# make's command line. Names such as DATA are too common to take from the environment.
given = $(if $(filter command line,$(origin $(1))),$(value $(1)))
quote = '$(subst ','\'',$(call given,$(1)))'
option = $(if $(call given,$(2)),$(1)=$(call quote,$(2)))
unexport MODEL DATA RECIPE SEED DEVICES RUN STUDY

.PHONY: help train resume data tune reproduce dashboard results test lint types unit smoke format bench lock
.DEFAULT_GOAL := help

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "  make %-9s %s\n", $$1, $$2}' Makefile

train: $(READY) ## Train and test: MODEL=srmgnn DATA=demo RECIPE=paper SEED=0 DEVICES=1 ARGS='--batch_size 512'
	@$(BIN)/sbr train $(call option,--model,MODEL) $(call option,--data,DATA) \
		$(call option,--recipe,RECIPE) $(call option,--seed,SEED) \
		$(call option,--trainer.devices,DEVICES) $(call given,ARGS)

resume: $(READY) ## Go on with an interrupted run: RUN=runs/srmgnn-demo-1
	@$(BIN)/sbr train --resume=$(call quote,RUN) $(call option,--trainer.devices,DEVICES) \
		$(call given,ARGS)

data: $(READY) ## Prepare a data set and show its counts: DATA=diginetica
	@$(BIN)/sbr data $(if $(call given,DATA),$(call quote,DATA),demo) $(call given,ARGS)

tune: $(READY) ## Search for a recipe on validation: MODEL=repeatattn DATA=clicks.csv ARGS='--trials 30'
	@$(BIN)/sbr tune $(call option,--model,MODEL) $(call option,--data,DATA) $(call given,ARGS)

reproduce: $(READY) ## Carry out a study and report on it: STUDY=srmgnn-main, or a YAML file
	@study=$(if $(call given,STUDY),$(call quote,STUDY),demo); \
		ours="experiments/$${study%.yaml}.yaml"; test -f "$$study" || test ! -f "$$ours" || study="$$ours"; \
		$(BIN)/sbr compare "$$study" $(call given,ARGS)

dashboard: $(READY) ## Save the W&B workspace: DATA=diginetica ARGS='--project mine'
	@$(BIN)/sbr dashboard $(call option,--data,DATA) $(call given,ARGS)

results: $(READY) ## Rewrite the manual's tables, after adding any runs: ARGS=runs/srmgnn-main
	$(BIN)/python experiments/write_results.py $(call given,ARGS)

test: lint types unit ## Run lint, types and unit

lint: $(READY) ## Check style and formatting
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: $(READY) ## Check the types, strictly
	$(BIN)/mypy

unit: $(READY) ## Run the tests; those on real data need SBR_MIRROR
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(call given,ARGS)

smoke: $(READY) ## Train for two epochs on the demo data, as CI does
	$(BIN)/sbr train --trainer.max_epochs 2 --wandb.mode offline

format: $(READY) ## Reformat the code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(READY) ## Time every model, beside RecBole: ARGS='peers' or another part
	$(BIN)/python benchmarks/speed.py $(call given,ARGS)

lock: ## Pin the newest versions that pyproject.toml allows in constraints.txt; torch stays
	rm -rf .venv-lock
	$(PYTHON) -m venv .venv-lock
	.venv-lock/bin/pip install --quiet "$$(grep '^torch==' constraints.txt)" --editable '.[dev]'
	.venv-lock/bin/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt
	rm -rf .venv-lock

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.11 ...")'
	@echo "Setting up .venv ..." >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]' >&2
	@touch $@
