# Each target sets up what it needs. `make caption [VIDEO=clip.mp4]` uses the plain install;
# the others use a second environment with every extra.

# To change either: make clean test PYTHON=python3.14 TORCH=torch==2.14.1
PYTHON ?= python3
# The oldest Python is tested with an older torch, and the others with the newest.
TORCH ?= torch==2.13.0; python_version < '3.12'
DEV ?= .venv-dev
DATA ?= ../shared/data
RUNS ?= ../runs
MSRVTT = $(DATA)/msrvtt/train_val_videodatainfo.json.gz

# Installs compile nothing, so this would have every process compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: caption test lint speeds ablation-encoder clean

caption: .venv/.ready
	@.venv/bin/cliptell caption $(ARGS) -- "$${VIDEO:-samples/cat.mp4}"

test: $(DEV)/.ready
	OMP_NUM_THREADS=1 $(DEV)/bin/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile $(ARGS)

lint: $(DEV)/.ready
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/lint-imports --no-cache
	$(DEV)/bin/mypy

# The speed benchmarks in one run: 40 minutes on two idle cores. ARGS go to speed.py.
BENCHMARK = $(DEV)/bin/python benchmarks
speeds: $(DEV)/.ready
	$(BENCHMARK)/speed.py --data $(DATA) --clips 16 --dtypes $(ARGS)
	$(BENCHMARK)/long_video.py --data $(DATA)
	$(BENCHMARK)/large_archive.py scale
	$(BENCHMARK)/new_words.py --data $(DATA) --time-only --model d2-vl
	$(BENCHMARK)/new_words.py --data $(DATA) --time-only --model d2
	$(BENCHMARK)/screen.py --data $(DATA) --only cost
	$(BENCHMARK)/timeline_cost.py --data $(DATA)
	$(BENCHMARK)/camera.py $(DATA)/msvd/clips --labels $(DATA)/motion/camera.tsv
	$(BENCHMARK)/reading.py --data $(DATA)
	$(BENCHMARK)/archive.py --clips 100 1000
	$(BENCHMARK)/server.py --data $(DATA)
	$(BENCHMARK)/metrics.py --data $(DATA)
	$(BENCHMARK)/shortcuts.py

# Each bundled model takes an hour or two on two cores.
bundled-d2-vl: $(DEV)/.ready
	$(DEV)/bin/python scripts/d2_vl_data.py $(DATA) $(RUNS)/data
	$(DEV)/bin/cliptell train $(RUNS)/data/dataset.jsonl --preset d2-vl --out $(RUNS)/d2-vl --resume \
		--videos $(RUNS)/data/media --features $(RUNS)/data/features.safetensors \
		--text $(MSRVTT) --text $(DATA)/text/vatex_validation.json.gz --set data.max_clips=1200
	cp $(RUNS)/d2-vl/*.json $(RUNS)/d2-vl/*.safetensors src/cliptell/bundled/d2-vl/
	$(DEV)/bin/python scripts/d2_vl_adapter.py $(DATA) $(RUNS)/adapter src/cliptell/bundled/d2-vl

# make bundled-d2, make bundled-vadd
bundled-%: $(DEV)/.ready
	$(DEV)/bin/python scripts/small_model_data.py $(DATA) $(RUNS)/small
	$(DEV)/bin/cliptell train $(RUNS)/small/dataset.jsonl --preset $* --out $(RUNS)/$* --resume \
		--features $(RUNS)/small/features.safetensors --text $(RUNS)/small/text.jsonl \
		--set train.epochs=4 --set train.keep=last
	cp $(RUNS)/$*/*.json $(RUNS)/$*/*.safetensors* src/cliptell/bundled/$*/

# D² with its encoder frozen and trained, three seeds each. If it is stopped, run it again.
# It takes about six core-hours.
ablation-encoder: $(DEV)/.ready
	$(DEV)/bin/cliptell ablate $(MSRVTT) --test $(DATA)/msrvtt/test_videodatainfo.json.gz \
		--videos $(DATA)/msrvtt --features $(DATA)/msrvtt/siglip_features.safetensors \
		--table encoder --out $(RUNS)/ablations $(ARGS)

clean:
	rm -rf .venv $(DEV)

.venv/.ready: pyproject.toml
	@echo "Installing cliptell into .venv" >&2
	@$(PYTHON) -m venv .venv
	@.venv/bin/pip install --quiet --editable . >&2
	@touch $@

$(DEV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/pip install --quiet --no-compile "$(TORCH)" --editable ".[dev]"
	@touch $@
