PYTHON ?= python3
BIN := .venv/bin
WEB_RUNTIME := 1.31.1
COMMA := ,
# Without bytecode on disk, every process would compile each module that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-docs test-install surface lint verify verify-inference verify-brains verify-movement verify-surrogates verify-rendering verify-people verify-language ptx bench cycles notebook web-runtime

demo: .venv/with-base  ## The lynx-hare study: out/report.html and out/results.nc
	$(BIN)/supersim demo --out out

test: .venv/with-test
	$(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not manual and not ptx"

test-docs: .venv/with-test  ## Every notebook, and every block of code in the docs
	$(BIN)/python -m pytest -n 2 --maxschedchunk 1 -m manual tests/test_documents.py --durations 10

test-install: .venv/with-base  ## A wheel and a git URL of the last commit, each in a clean environment
	$(BIN)/python -m verification.installation

surface: .venv/with-test  ## Record new public names, and rebuild docs/reference
	PYTHONPATH=tests $(BIN)/python -m surface

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

verify: .venv/with-verify  ## Simulation against theory: docs/verification.md
	$(BIN)/python -m verification

verify-inference: .venv/with-base  ## Fits and forecasts against known answers: docs/inference.md
	$(BIN)/python -m verification.inference

verify-brains: .venv/with-test  ## Brains against baselines and known answers: docs/brains.md
	$(BIN)/python -m verification.brains

verify-movement: .venv/with-base  ## Step selection's intervals: docs/movement.md, which says how to run the real tracks
	$(BIN)/python -m verification.movement_coverage

verify-surrogates: .venv/with-base  ## World models and students: docs/surrogates.md, students.md, learned.md, fidelity.md
	$(BIN)/python -m verification.world_model
	$(BIN)/python -m verification.field_student
	$(BIN)/python -m verification.neural_term
	$(BIN)/python -m verification.valley

verify-rendering: .venv/with-base  ## Generated pictures against drawn ones: docs/rendering.md
	$(BIN)/python -m verification.renderer

verify-people: .venv/with-base  ## The village and the fishery: docs/people.md
	$(BIN)/python -m verification.people

verify-language: .venv/with-language  ## A real small language model: docs/language.md
	$(BIN)/python -m verification.language

ptx: .venv/with-test  ## Compile every built-in kernel for CUDA, and simulate small worlds. Needs Linux, but no GPU.
	$(BIN)/python -m pytest -n 2 -m ptx tests/gpu tests/compiler/test_numba_internals.py

bench: .venv/with-bench  ## Speed against peers: docs/performance.md. Needs a C compiler and Chromium.
	$(BIN)/python benchmarks/wolf_sheep.py
	$(BIN)/python benchmarks/wide
	$(BIN)/python benchmarks/flocking.py
	$(BIN)/python benchmarks/lotka_volterra.py
	$(BIN)/python benchmarks/fisher.py
	$(BIN)/python benchmarks/blowflies.py
	$(BIN)/python benchmarks/substeps.py
	PYTHONPATH=tests $(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/waiting.py
	$(BIN)/python benchmarks/overheads.py
	$(BIN)/python benchmarks/cluster.py
	$(BIN)/python benchmarks/fit.py
	$(BIN)/python benchmarks/read_table.py
	$(BIN)/python benchmarks/rasterize.py
	$(BIN)/python benchmarks/brains.py
	$(BIN)/python benchmarks/movement.py
	$(BIN)/python benchmarks/render.py
	$(BIN)/python benchmarks/people.py
	PYTHONPATH=tests $(BIN)/python benchmarks/dashboard.py
	PYTHONPATH=tests $(BIN)/python benchmarks/page.py

cycles: .venv/with-base  ## The figures of docs/boreal.md
	$(BIN)/python benchmarks/boreal_cycles.py

notebook: .venv/with-notebooks
	$(BIN)/jupyter lab notebooks

# The npm package has no licence file, so the notices are those of the same project's Python package.
web-runtime: .venv/with-export  ## Repack onnxruntime-web for exported pages. Needs npm and GNU tar.
	rm -rf build/web-runtime && mkdir -p build/web-runtime
	cd build/web-runtime && tar -xzf "$$(npm pack --silent onnxruntime-web@$(WEB_RUNTIME))"
	cp .venv/lib/python*/site-packages/onnxruntime/LICENSE \
		.venv/lib/python*/site-packages/onnxruntime/ThirdPartyNotices.txt build/web-runtime/package/dist
	tar -cJf supersim/viz/_web/onnxruntime-web.tar.xz -C build/web-runtime/package/dist \
		--mtime=@0 --owner=0 --group=0 --numeric-owner --mode=644 LICENSE ThirdPartyNotices.txt \
		ort.wasm.min.js ort-wasm-simd-threaded.mjs ort-wasm-simd-threaded.wasm

# Each job installs only the extra that it needs, and `.venv/with-test+lint` installs two at once.
# Python compiles the few modules that are imported, which is far quicker than pip compiling all.
.venv/with-%: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile -c constraints.txt \
		-e ".$(if $(filter base,$*),,[$(subst +,$(COMMA),$*)])"
	touch $(addprefix .venv/with-,$(sort base $* $(subst +, ,$*)))
