# make harden TARGET=ccrypt [SOURCE=tarball-or-tree]   build it plain and hardened, and check it
# make harden TARGET=ccrypt AUDIT=1                    an audit build instead
# make harden TARGET=ccrypt PROTECT=mask|encrypt       a masked or encrypted one
# make analyze TARGET=ccrypt [ENGINE=souffle]          only the facts and relations
# make build [LLVM=22]
# make wheel | test | test-full | bench | lint | format | docs | clean

MAKEFLAGS += --no-builtin-rules --no-print-directory
.SILENT:
.NOTPARALLEL:
.DELETE_ON_ERROR:
.PHONY: build packages parts native engines wheel analyze harden test test-full bench lint format \
        docs clean

override export LLVM := $(shell LLVM='$(LLVM)' tools/llvm-version)
$(if $(LLVM),,$(error choose another LLVM))
VENV := build/venv/bin
NATIVE := build/lib/keymoat
CARGO := --locked --quiet --manifest-path=datalog/engine/Cargo.toml --target-dir=build/cargo
C_FILES = $(shell find benchmarks examples extractor instrumenter pipelines runtime tests \
                       -name '*.[ch]' -o -name '*.cpp')
# The callers of libraries need headers that only their recipes download.
SELF_CONTAINED = $(filter-out tests/targets/callers/% benchmarks/workloads/% examples/heartbleed/%, \
                   $(filter benchmarks/%.c examples/%.c tests/%.c,$(C_FILES)))

# The shell reads the user's values from the environment, so that they stay text.
$(foreach name,TARGET SOURCE ENGINE AUDIT PROTECT,$(eval override export $(name) := $$(value $(name))))
RECIPE = "$${TARGET:?name one, as in TARGET=ccrypt}" \
  $${SOURCE:+"--source=$$SOURCE"} $${ENGINE:+"--engine=$$ENGINE"} \
  $${PROTECT:+"--protect=$$PROTECT"}

build: packages build/venv/run.done build/bin/keymoat build/bin/keymoat-cc parts

# The engines take longest, and most of that on one core.
parts: packages
	$(MAKE) engines & $(MAKE) native; status=$$?; wait $$! && exit $$status

native: build/native/llvm-$(LLVM).done
	ninja -C build/native -n | grep -q 'no work to do' || ninja -C build/native

engines: $(NATIVE)/keymoat-translate
	PYTHONPATH=pipelines /usr/bin/python3 -m keymoat.analysis.engine >build/engines.list

wheel: build/venv/develop.done
	$(VENV)/python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir=dist .
	ls dist/*.whl

packages:
	tools/install-packages build

build/venv/run.done: requirements.txt
	/usr/bin/python3 -m venv build/venv
	$(VENV)/python -m pip install --quiet --disable-pip-version-check -r requirements.txt
	echo ../../../../../pipelines > "$$(echo build/venv/lib/*/site-packages)/keymoat.pth"
	touch $@

build/venv/develop.done: requirements-dev.txt build/venv/run.done
	$(VENV)/python -m pip install --quiet --disable-pip-version-check -r requirements-dev.txt
	touch $@

build/jemalloc/libjemalloc.a: tools/build-jemalloc
	echo "building jemalloc"
	tools/build-jemalloc build/jemalloc

build/native/llvm-$(LLVM).done: | build/jemalloc/libjemalloc.a
	rm -rf build/native
	CFLAGS= CXXFLAGS= LDFLAGS= cmake -S . -B build/native -G Ninja --log-level=WARNING \
	  -DCMAKE_C_COMPILER=clang-$(LLVM) -DCMAKE_CXX_COMPILER=clang++-$(LLVM) >/dev/null
	touch $@

build/bin/keymoat build/bin/keymoat-cc: tools/launcher
	install -D $< $@

$(NATIVE)/keymoat-translate: $(wildcard datalog/engine/Cargo.* datalog/engine/src/*.rs \
                                        datalog/engine/src/bin/translate/*.rs)
	echo "building the rule translator"
	cargo build $(CARGO) --release --features=translate --bin=translate
	install -D build/cargo/release/translate $@

analyze: build
	build/bin/keymoat analyze $(RECIPE)

harden: build
	build/bin/keymoat harden $(RECIPE) $$([ "$${AUDIT:-0}" = 0 ] || echo --audit)

test: build build/venv/develop.done
	tools/install-packages test
	$(VENV)/python -m pytest -m 'not slow'

# Also the long suites, and the tests of protection once more in QEMU.
test-full: build build/venv/develop.done
	KEYMOAT_TEST_QEMU=1 tools/install-packages test
	$(VENV)/python -m pytest
	KEYMOAT_TEST_QEMU=1 $(VENV)/python -m pytest -m 'not slow' -k pkey

bench: build
	$(VENV)/python -m pip install --quiet --disable-pip-version-check -r requirements-bench.txt
	tools/install-packages these openssl time
	$(VENV)/python benchmarks/overhead.py
	$(VENV)/python benchmarks/modes.py
	$(VENV)/python benchmarks/sealing.py
	$(VENV)/python benchmarks/analysis.py
	$(VENV)/python benchmarks/runtime.py
	$(VENV)/python benchmarks/domains.py
	$(VENV)/python benchmarks/costs.py

lint: packages native build/venv/develop.done
	tools/install-packages lint
	$(VENV)/ruff check --quiet
	$(VENV)/ruff format --quiet --check
	$(VENV)/python -m mypy
	shellcheck .ci/run $(shell grep -ls '^#!/bin/sh' tools/* tests/*/* examples/*/* pipelines/*/*/*)
	clang-format-19 --dry-run --Werror $(C_FILES)
	cargo fmt --check --manifest-path=datalog/engine/Cargo.toml
	printf '%s\n' $(filter extractor/% instrumenter/% runtime/%,$(filter-out %.h,$(C_FILES))) | \
	  xargs -P "$$(nproc)" -n 1 clang-tidy-19 --quiet -p build/native --extra-arg=-fno-caret-diagnostics
	clang-tidy-19 --quiet $(SELF_CONTAINED) -- -fno-caret-diagnostics \
	  -Iruntime -Iruntime/include -Itests/summaries -Itests/support -maes -w -D_GNU_SOURCE 2>/dev/null
	cargo clippy $(CARGO) --features=translate,solve --lib --bin=translate -- -D warnings

format: build/venv/develop.done
	$(VENV)/ruff check --quiet --fix-only
	$(VENV)/ruff format --quiet
	clang-format-19 -i $(C_FILES)
	cargo fmt --manifest-path=datalog/engine/Cargo.toml

docs: build/venv/run.done
	$(VENV)/python tools/generate_schema.py page docs/relations.md

clean:
	rm -rf build dist out
