# make            the programs (build/bin), libcopse (build/lib) and the examples
# make demo       generate a data set and train on it with two workers
# make test       the unit tests, and the system tests that are not marked as slow
# make test-slow  the other system tests; `make test-system PYTEST_FLAGS='-k NAME'` chooses among all
# make test-python  the tests of the Python package, and some of Dask's and CPython's own
# make test-deploy  the tests of packaging/ and deploy/, with Kubernetes and Slurm (needs root)
# make test-lakehouse  tables that deltalake and pyiceberg write
# make test-upgrade  builds release 0.1.0 from the history, and opens what it stores
# make check-gpu  on a machine with GPUs: the model, memory and speed; GPUS=0,1 chooses them
# make chaos      200 rounds of faults in network namespaces (needs root); ROUNDS=N for others
# make fuzz       each parser under libFuzzer for ten minutes (needs clang); FUZZ_SECONDS=N for others
# make lint       formatters, linters and the type checker; `make format` mends the layout
# make bench-tasks  build/bench/tasks, scale and simulate
# make install    into PREFIX (/usr/local), under DESTDIR if given; `make uninstall` undoes it
# make python     the Python package, in build/python; `make wheel` packs it with the programs
# make dist       build/copse-RELEASE-linux-ARCH.tar.gz, which runs wherever it is unpacked
#
# DEPS=prefix uses libraries found there instead of installing them into .deps/.
# GPU=1 takes a CUDA build of XGBoost, and XGBOOST=3.2 another release; both build in build/VARIANT.
# SANITIZE=address,undefined or thread builds in a folder of its own; WERROR=1 makes warnings errors.

# conda-forge's newest CUDA build is of 3.2.
XGBOOST ?= $(if $(GPU),3.2)
variant := $(if $(GPU),gpu,$(XGBOOST))
own_deps := .deps$(variant:%=-%)
own_test_deps := .deps-test$(XGBOOST:%=-%)
DEPS ?= $(own_deps)
TEST_DEPS ?= $(own_test_deps)
# Not ?=, as conda's compilers put a BUILD of their own in the environment.
BUILD = build$(variant:%=/%)$(if $(SANITIZE),/sanitize)$(if $(filter thread,$(SANITIZE)),-thread)
CFLAGS ?= $(if $(SANITIZE),-O1,-O2) -g
CXXFLAGS ?= $(if $(SANITIZE),-O0,-O2)
MAKEFLAGS += --no-builtin-rules -j$(shell nproc)

prefix_lib := $(abspath $(DEPS))/lib
deps_ready := $(if $(filter $(own_deps),$(DEPS)),$(DEPS)/made-from.yml)
test_deps_ready := $(if $(filter $(own_test_deps),$(TEST_DEPS)),$(TEST_DEPS)/made-from.yml)
includes := -I. -Iclient/include -isystem $(DEPS)/include -D_GNU_SOURCE
warnings := -Wall -Wextra -Wshadow -Wformat=2 -Wno-missing-field-initializers $(if $(WERROR),-Werror)
sanitizers := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
compile := $(includes) $(CPPFLAGS) $(warnings) $(sanitizers) -fPIC -fvisibility=hidden -pthread -MMD -MP
# Programs find the libraries through lib/copse, so they run alike in build/ and once installed.
link = $(CC) $(sanitizers) -pthread -o $@ $(filter %.o,$^) -Wl,--start-group $(filter %.a,$^) \
	-Wl,--end-group $(LDFLAGS) -Wl,--as-needed -L$(prefix_lib) -Wl,-rpath-link,$(prefix_lib) \
	-Wl,-rpath,'$$ORIGIN/../lib:$$ORIGIN/../lib/copse'

messaging_libs := -lzmq -lsodium -lmsgpack-c -luv -ljansson -lz -lm
scheduler_libs := -lsqlite3 -lmicrohttpd
executor_libs := -lxgboost -lgomp -lparquet -larrow -lstdc++ -lcurl -lexpat -lroaring -lzstd -lsnappy -liconv -lcrypto -ldl $(messaging_libs)
libcopse := -L$(BUILD)/lib -lcopse
release := $(shell sed -n 's/.*COPSE_RELEASE "\(.*\)"/\1/p' common/version.h)
soname := libcopse.so.0

sources = $(filter-out %/main.c,$(wildcard $(1:=/*.c) $(1:=/*.cc)))
objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(1)))
archives = $(1:%=$(BUILD)/obj/%.a)
programs_from = $(patsubst $(1)/%.c,$(BUILD)/$(2)/%,$(wildcard $(1)/$(3).c))

programs := $(addprefix $(BUILD)/bin/,copse copse-scheduler copse-worker copse-executor)
plugins := $(addsuffix .so,$(call programs_from,examples,examples,*_plugin) \
	$(call programs_from,tests/programs,tests,*_plugin))
examples := $(filter-out %_plugin,$(call programs_from,examples,examples,*))
test_programs := $(filter-out %_plugin,$(call programs_from,tests/programs,tests,*))
test_tools := $(call programs_from,tests/tools,tools,*)
fuzzers := $(call programs_from,tests/fuzz,fuzzers,fuzz_*)
unit_tests := $(call programs_from,tests/unit,unit,test_*)

.PHONY: all chaos check-gpu demo fuzz fuzzers old-release test test-deploy test-lakehouse test-python test-slow test-upgrade test-unit test-system lint lint-c lint-page lint-scripts format bench-tasks clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(programs) $(examples) $(filter $(BUILD)/examples/%,$(plugins))

$(own_deps)/made-from.yml: environment.yml
	@scripts/make-env $(@D) $< $(XGBOOST) $(if $(GPU),cuda)
$(own_test_deps)/made-from.yml: tests/environment.yml
	@scripts/make-env $(@D) $< $(XGBOOST)
$(BUILD)/lib/copse: | $(deps_ready)
	@mkdir -p $(@D) && ln -sfn $(prefix_lib) $@

# In every rule below: say what is being made, and make its folder.
announce = @echo "  $@"; mkdir -p $(@D)

$(BUILD)/obj/%.o: %.c | $(BUILD)/lib/copse
	$(announce)
	@$(CC) -std=c11 -Wstrict-prototypes $(compile) $(python_includes) $(CFLAGS) -c -o $@ $<
$(BUILD)/obj/%.o: %.cc | $(BUILD)/lib/copse
	$(announce)
	@$(CXX) -std=c++20 $(compile) $(CXXFLAGS) -c -o $@ $<

# ThreadSanitizer does not see how libgomp orders its threads, so there the team has one.
OPENMP ?= $(if $(filter thread,$(SANITIZE)),,-fopenmp)
$(call objects,executor/team): compile += $(OPENMP) -Wno-unknown-pragmas
$(call objects,scheduler/web/page): $(wildcard scheduler/web/page/* scheduler/web/uplot/*)

$(call archives,shared): $(call objects,$(call sources,common proto proto/steps))
$(call archives,scheduler): $(call objects,$(call sources,scheduler scheduler/*))
$(call archives,worker): $(call objects,$(call sources,worker))
$(call archives,executor): $(call objects,$(call sources,executor executor/* executor/*/*))
$(call archives,cli): $(call objects,$(call sources,client/cli client/top))
$(BUILD)/obj/%.a:
	@rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/bin/copse-scheduler: $(call objects,scheduler/main) $(call archives,scheduler shared)
	$(announce)
	@$(link) $(scheduler_libs) $(messaging_libs)
$(BUILD)/bin/copse-worker: $(call objects,worker/main) $(call archives,worker shared)
	$(announce)
	@$(link) $(messaging_libs)
$(BUILD)/bin/copse-executor: $(call objects,executor/main) $(call archives,executor shared)
	$(announce)
	@$(link) $(executor_libs)
library_parts := $(call objects,$(call sources,client)) $(call archives,shared)
$(BUILD)/lib/libcopse.so: $(library_parts) packaging/libcopse.map
	$(announce)
	@$(link) -shared -Wl,-soname,$(soname),--version-script,packaging/libcopse.map $(messaging_libs)
	@ln -sf libcopse.so $(@D)/$(soname)
$(BUILD)/bin/copse: $(call objects,client/cli/main) $(call archives,cli shared) $(BUILD)/lib/libcopse.so
	$(announce)
	@$(link) -lncursesw -ltinfow $(libcopse) $(messaging_libs)

# Examples, test programs and benchmarks are built as a user's program or plug-in would be.
define user_programs
$(BUILD)/$(2)/%_plugin.so: $(BUILD)/obj/$(1)/%_plugin.o
	$$(announce)
	@$$(link) -shared -lm
$(BUILD)/$(2)/%: $(BUILD)/obj/$(1)/%.o $(call archives,shared) $(BUILD)/lib/libcopse.so
	$$(announce)
	@$$(link) $$(libcopse) $$(messaging_libs)
endef
$(eval $(call user_programs,examples,examples))
$(eval $(call user_programs,tests/programs,tests))
$(eval $(call user_programs,bench,bench))

$(BUILD)/tests/gpu_plugin.so: $(call objects,tests/programs/gpu/driver)

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(call archives,scheduler executor cli shared)
	$(announce)
	@$(link) -lcmocka $(scheduler_libs) $(executor_libs)

# Tools show system tests what is inside an executor.
$(BUILD)/tools/%: $(BUILD)/obj/tests/tools/%.o $(call archives,executor shared)
	$(announce)
	@$(link) $(executor_libs)

task_benchmarks := $(BUILD)/bench/tasks $(BUILD)/bench/scale
$(task_benchmarks): $(call objects,bench/rig client/cli/local_cluster)
simulator := $(BUILD)/bench/simulate
$(simulator): $(call objects,$(wildcard tests/simulator/*.c)) $(call archives,scheduler shared)
	$(announce)
	@$(link) $(messaging_libs)
bench-tasks: $(programs) $(task_benchmarks) $(simulator) $(BUILD)/bench/add_plugin.so

demo: all
	rm -rf $(BUILD)/demo
	$(BUILD)/bin/copse generate $(BUILD)/demo/data --rows 500000 --features 20 --local 2
	$(BUILD)/bin/copse train $(BUILD)/demo/data --label label --model $(BUILD)/demo/model.ubj \
		--rounds 50 --local 2

# Without libFuzzer, a target only replays the files it is given.
$(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/%.o $(if $(LIBFUZZER),,$(call objects,tests/fuzz/replay)) \
		$(call archives,executor shared)
	$(announce)
	@$(link) $(LIBFUZZER) $(executor_libs)

fuzzers: $(fuzzers)
fuzz:
	$(MAKE) fuzzers BUILD=build/fuzz CC=clang SANITIZE=address,undefined LIBFUZZER=-fsanitize=fuzzer OPENMP= \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' CXXFLAGS='-O1 -fno-sanitize=all'
	scripts/fuzz build/fuzz $(or $(FUZZ_SECONDS),600)

run_unit_tests = set -e; for test in $(unit_tests); do $$test; done; \
	for target in $(fuzzers); do $$target tests/fuzz/corpus/$${target\#\#*fuzz_}/*; done
run_system_tests = COPSE_BUILD=$(abspath $(BUILD)) PATH=$(abspath $(TEST_DEPS))/bin:$$PATH \
	python -m pytest -q -n 2 $(PYTEST_FLAGS)
system_test_needs := all bench-tasks $(plugins) $(test_programs) $(test_tools) $(test_deps_ready)

test: $(unit_tests) $(fuzzers) $(system_test_needs)
	@$(run_unit_tests)
	@$(run_system_tests) -m 'not slow'
test-slow: $(system_test_needs)
	@$(run_system_tests) -m slow
test-unit: $(unit_tests) $(fuzzers)
	@$(run_unit_tests)
test-system: $(system_test_needs)
	@$(run_system_tests)

# Python loads a sanitized module only if the sanitizer is there first.
sanitizer_library = $(if $(findstring address,$(SANITIZE)),$(shell $(CC) -print-file-name=libasan.so) libstdc++.so.6)
test-python: all python $(test_deps_ready)
	@LD_PRELOAD='$(sanitizer_library)' LSAN_OPTIONS=detect_leaks=0 PYTHONPATH=$(abspath $(BUILD))/python \
		$(run_system_tests) $(or $(PYTHON_TESTS),tests/system/python)

.deps-deploy/made-from.yml: tests/deploy-environment.yml
	@scripts/make-env $(@D) $<
# Tests run `make install` side by side, so it must find nothing left to build.
test-deploy: all installable python $(test_deps_ready) .deps-deploy/made-from.yml
	@COPSE_DEPLOY_TOOLS=$(abspath .deps-deploy) $(run_system_tests) -m deploy

lake_writers := .deps-delta/made-from.yml .deps-iceberg/made-from.yml
$(lake_writers): .deps-%/made-from.yml: tests/%-environment.yml
	@scripts/make-env $(@D) $<
test-lakehouse: all $(test_tools) $(test_deps_ready) $(lake_writers)
	@COPSE_LAKE_WRITERS=$(CURDIR) $(run_system_tests) tests/system/test_lake_writers.py

# Release 0.1.0, with today's libraries. Without the history it is not built, and its tests skip.
old_commit := 149d06394c5faa3acf3e8ed5043d7847682ce3ff
old_release := $(BUILD)/release-0.1.0
$(old_release)/built: | $(deps_ready)
	rm -rf $(@D) && mkdir -p $(@D) && git archive $(old_commit) | tar -xC $(@D)
	$(MAKE) -C $(@D) all BUILD=build DEPS=$(abspath $(DEPS)) CFLAGS=-O0 CXXFLAGS=-O0 SANITIZE= WERROR=
	@touch $@
old-release:
	@if git cat-file -e $(old_commit) 2> /dev/null; then $(MAKE) $(old_release)/built; fi
test-upgrade: all old-release $(test_deps_ready)
	@COPSE_OLD_BUILD=$(abspath $(old_release))/build $(run_system_tests) tests/system/test_upgrade.py

.deps-check-gpu/made-from.yml: bench/gpu-environment.yml
	@scripts/make-env $(@D) $<
check-gpu:
	@command -v nvidia-smi > /dev/null || { echo "check-gpu needs a GPU, and nvidia-smi" >&2; exit 1; }
	$(MAKE) GPU=1 all .deps-check-gpu/made-from.yml
	.deps-check-gpu/bin/python bench/gpu.py --xgboost $(abspath .deps-gpu) --gpus $(or $(GPUS),0)

chaos: $(system_test_needs)
	@COPSE_CHAOS_ROUNDS=$(or $(ROUNDS),200) $(run_system_tests) -n 3 tests/system/test_chaos.py

code_folders := $(wildcard common proto scheduler worker executor client python examples bench tests)
c_files := $(shell find $(code_folders) -name '*.[ch]' -o -name '*.cc' -o -name '*.hh' | grep -v /node_modules/)
python_sources := $(wildcard bench/*.py python/*.py)
shell_scripts := $(wildcard .ci/run scripts/* bench/python examples/*.sh packaging/*.bash packaging/bundle-* deploy/slurm/*)

# A file is checked again only when its object is rebuilt.
$(BUILD)/obj/%.tidy: %.c $(BUILD)/obj/%.o .clang-tidy
	$(announce)
	@clang-tidy --quiet $< -- -std=c11 $(includes) $(python_includes) 2> $@.log || { cat $@.log; exit 1; }
	@mv $@.log $@

lint: lint-c lint-page lint-scripts
lint-c: $(patsubst %.c,$(BUILD)/obj/%.tidy,$(filter %.c,$(c_files)))
	@clang-format --dry-run --Werror $(c_files)
page_tools := scheduler/web/node_modules/.package-lock.json
$(page_tools): scheduler/web/package-lock.json
	npm ci --prefix scheduler/web --ignore-scripts --no-audit --no-fund --loglevel=error
lint-page: $(page_tools)
	npm run --prefix scheduler/web --silent lint
lint-scripts: $(test_deps_ready)
	$(TEST_DEPS)/bin/ruff format --check .
	$(TEST_DEPS)/bin/ruff check .
	$(TEST_DEPS)/bin/mypy $(python_sources)
	$(TEST_DEPS)/bin/mypy --strict --follow-imports=silent python/copse
	$(TEST_DEPS)/bin/shellcheck $(shell_scripts)
format: $(test_deps_ready) $(page_tools)
	@npm run --prefix scheduler/web --silent format
	@clang-format -i $(c_files)
	@$(TEST_DEPS)/bin/ruff format --quiet .

clean:
	rm -rf build

include packaging/install.mk packaging/python.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2> /dev/null)
