# Given GCC 16 and CMake 4.4, every target installs what else it needs on Debian 12. What it makes
# stays under build/.
#
#   make demo       train and explain a network through the server
#   make build      the server, tests and benchmarks, into build/bin
#   make test       unit and end-to-end tests
#   make sanitize   nearly all of them under AddressSanitizer and UndefinedBehaviorSanitizer
#   make races      the scheduler's and the registry's tests under ThreadSanitizer
#   make soak       ten minutes of every call, at twice the server's capacity
#   make fuzz       ten minutes each for models, requests and the CLI's readers
#   make lint       formatters, clang-tidy and mypy
#   make bench      time the engine beside its peers; BENCH_FLAGS=--help lists the options
#   make bench-wide single operators, GradBench, memory and the other calls, beside their peers
#   make peers      check results against PyTorch
#   make image      build the Dockerfile with Buildah, and run the demo against it
#   make packages   build the .deb and the wheel into build/packages, and test them
#   make arm        cross-compile the engine for Arm, and test it under qemu

BUILD = build
VENV = build/venv
PEERS = build/peers
OPENVINO = build/openvino
WITH_OPENVINO = -DOpenVINO_DIR=$(abspath $(OPENVINO))/openvino/cmake
INSTALL = deploy/install-packages.sh
MICROMAMBA = $(shell command -v micromamba)
GCC_FOLDER = $(abspath $(dir $(shell g++ -print-libgcc-file-name)))
CONDA_CREATE = micromamba create --quiet --yes --override-channels --channel conda-forge --prefix
CLIENT_FILES = $(shell git ls-files client/python 'proto/*.proto')
CXX_FILES = $(wildcard $(shell git ls-files --cached --others --exclude-standard '*.c' '*.cc' '*.h'))

export PIP_ROOT_USER_ACTION = ignore
export GRADWIRE_SERVER = $(abspath $(BUILD)/bin/gradwire-server)
# Without these, the tests that need them skip.
export GRPCURL ?= $(if $(MICROMAMBA),$(abspath build/grpcurl/bin/grpcurl))
export HELM ?= $(if $(MICROMAMBA),$(abspath build/helm/bin/helm))

.PHONY: demo build test sanitize races soak fuzz lint bench bench-wide peers image packages arm configure
.NOTPARALLEL:

demo: configure $(VENV)/client.stamp
	@$(INSTALL) demo
	cmake --build $(BUILD) --target gradwire-server
	$(VENV)/bin/python examples/fashion_mnist.py --server-binary $(GRADWIRE_SERVER) --output $(BUILD)/demo

build: configure
	cmake --build $(BUILD)

test: $(OPENVINO).stamp build $(VENV)/client.stamp $(GRPCURL) $(HELM)
	@$(INSTALL) demo e2e
	ctest --test-dir $(BUILD) --parallel $$(nproc) --output-on-failure --no-tests=error $(CTEST_FLAGS)
	$(VENV)/bin/pytest -ra --numprocesses $$(nproc) --dist loadfile tests/e2e

# Leaves out the slow tests whose code is not ours, or is run by quicker ones too.
sanitize:
	PYTEST_ADDOPTS='-k "not (test_helm or test_other_languages or openvino_conforms or learns_as_well)"' \
	  $(MAKE) test BUILD=build/sanitize SANITIZE=address,undefined \
	  CTEST_FLAGS="--exclude-regex 'HasRowsThatHold/(RNN|GRU|LSTM|Attention|LinearAttention)'"

races:
	@$(INSTALL) build test
	cmake -S . -B build/races -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
	  -DCMAKE_CXX_FLAGS='-fsanitize=thread -DNDEBUG -DHWY_COMPILE_ONLY_STATIC'
	cmake --build build/races --target threads_test
	build/races/bin/threads_test --gtest_repeat=3

soak: build $(VENV)/client.stamp
	$(VENV)/bin/python tests/e2e/soak.py 600

# The seeds are what these tests send. An input that fails is left in build/fuzz.
FUZZ_SECONDS = 600
FUZZ_FLAGS = --gcc-install-dir=$(GCC_FOLDER) -O1 -gline-tables-only -DNDEBUG \
  -fsanitize=fuzzer-no-link,address
SEED_TESTS = evaluate gradient errors kinds tapes train updates labels control_flow sequences sparse
fuzz: build $(VENV)/client.stamp
	@$(INSTALL) lint
	cmake -S . -B build/fuzz -G Ninja --log-level=WARNING -DGRADWIRE_FUZZ=ON -DCMAKE_BUILD_TYPE=None \
	  -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_CXX_FLAGS='$(FUZZ_FLAGS)'
	cmake --build build/fuzz --target model_fuzzer request_fuzzer reader_fuzzer
	FUZZ_CORPUS=build/fuzz/corpus PYTHONPATH=tests/fuzz $(VENV)/bin/pytest --quiet -p seeds \
	  $(SEED_TESTS:%=tests/e2e/test_%.py)
	for name in model request reader; do build/fuzz/bin/$${name}_fuzzer build/fuzz/corpus/$$name \
	  -max_total_time=$(FUZZ_SECONDS) -timeout=20 -max_len=4096 -artifact_prefix=build/fuzz/ || exit; done

# Clang has a folder of its own, as it cannot read the headers that GCC precompiles. It takes GCC's
# standard library.
lint: $(OPENVINO).stamp $(VENV)/lint.stamp $(VENV)/client.stamp
	@$(INSTALL) build test lint
	@clang-format-22 --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	cmake -S . -B build/lint -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++-22 \
	  -DCMAKE_UNITY_BUILD=ON -DCMAKE_CXX_FLAGS=--gcc-install-dir=$(GCC_FOLDER) $(WITH_OPENVINO)
	cmake --build build/lint --target gradwire_proto gradwire_headers gradwire_rpc_headers gradwire_test_headers
	run-clang-tidy-22 -quiet -p build/lint -source-filter '(?!.*(\.pb|_headers|build_info|cmake_pch\.hxx)\.c(c|xx)$$)'

bench: $(OPENVINO).stamp $(PEERS)/client.stamp configure
	cmake --build $(BUILD)
	$(PEERS)/bin/python -m tests.bench --bin $(BUILD)/bin $(BENCH_FLAGS)

bench-wide: $(PEERS)/client.stamp build
	for part in operators gradbench footprint; do \
	  $(PEERS)/bin/python -m tests.bench.$$part --bin $(BUILD)/bin $(BENCH_FLAGS) || exit; done

peers: $(OPENVINO).stamp $(PEERS)/client.stamp configure
	cmake --build $(BUILD)
	ORT_DISABLE_TELEMETRY=1 $(PEERS)/bin/pytest tests/peers

image: $(VENV)/client.stamp
	@$(INSTALL) image demo
	deploy/packaging/build-image.sh
	$(VENV)/bin/pytest -rP tests/packaging/test_image.py

packages: $(OPENVINO).stamp build $(VENV)/env.stamp
	@$(INSTALL) deb
	cpack --config $(BUILD)/CPackConfig.cmake
	$(VENV)/bin/pip wheel --quiet --no-deps --wheel-dir $(BUILD)/packages ./client/python
	$(VENV)/bin/pytest -ra tests/packaging --ignore tests/packaging/test_image.py

arm:
	@$(INSTALL) arm
	deploy/packaging/arm.sh

# Compiler warnings are errors where CI is set.
configure:
	@$(INSTALL) build test
	cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING -DGRADWIRE_SANITIZE=$(SANITIZE) \
	  -DCMAKE_COMPILE_WARNING_AS_ERROR=$(if $(CI),ON,OFF) $(WITH_OPENVINO)

$(VENV)/env.stamp: deploy/python/test.txt
	@$(INSTALL) python
	/usr/bin/python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	@touch $@

$(VENV)/lint.stamp: deploy/python/lint.txt $(VENV)/env.stamp
	$(VENV)/bin/pip install --quiet --requirement $<
	@touch $@

# Intel's runtime, for the plugin of that name. Where it has no wheel, that plugin is left out.
$(OPENVINO).stamp: deploy/python/openvino.txt | $(VENV)/env.stamp
	rm -rf $(OPENVINO)
	-$(VENV)/bin/pip install --quiet --no-deps --target $(OPENVINO) --requirement $< && touch $@

# OpenVINO reports on its use whenever it is imported, unless its telemetry package is absent.
$(PEERS)/env.stamp: deploy/python/peers.txt deploy/python/openvino.txt deploy/python/peers.yml
	$(if $(MICROMAMBA),,$(error This needs micromamba on PATH, to install PyTorch from conda-forge))
	rm -rf $(PEERS)
	$(CONDA_CREATE) $(abspath $(PEERS)) --file deploy/python/peers.yml
	$(PEERS)/bin/pip install --quiet --requirement $<
	$(PEERS)/bin/pip uninstall --quiet --yes openvino-telemetry
	@touch $@

$(VENV)/client.stamp $(PEERS)/client.stamp: %/client.stamp: %/env.stamp $(CLIENT_FILES)
	$*/bin/pip install --quiet ./client/python
	@touch $@

$(abspath build/grpcurl/bin/grpcurl):
	$(CONDA_CREATE) $(abspath build/grpcurl) grpcurl=1.9.3

$(abspath build/helm/bin/helm):
	$(CONDA_CREATE) $(abspath build/helm) kubernetes-helm=4.2.0
