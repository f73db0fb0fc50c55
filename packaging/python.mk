# The Python package. It is laid out like a prefix, with the programs in its bin/ and their libraries
# in its lib/, so that the same files work in build/, in the wheel and once installed.

own_python := .deps-python/bin/python
PYTHON ?= $(own_python)
python_ready := $(if $(filter $(own_python),$(PYTHON)),.deps-python/made-from.yml)
python_folder = $$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("$(1)"))')
PYTHON_SITE ?= $(call python_folder,platlib)

package := $(BUILD)/python/copse
native_objects := $(call objects,$(wildcard python/native/*.c))
package_files := $(patsubst python/%,$(BUILD)/python/%,$(wildcard python/copse/*.py*)) \
	$(addprefix $(package)/,py.typed _release.py _client.abi3.so _executor.abi3.so)

.PHONY: python wheel install-python

python: $(package_files) $(programs:$(BUILD)/%=$(package)/%) $(package)/lib

.deps-python/made-from.yml: python/environment.yml
	@scripts/make-env $(@D) $<
$(native_objects) $(native_objects:.o=.tidy): python_includes = -isystem $(call python_folder,include)
$(native_objects): | $(python_ready)

$(BUILD)/python/%: python/%
	@install -D -m 644 $< $@
$(package)/_release.py: common/version.h
	@mkdir -p $(@D) && echo 'RELEASE = "$(release)"' > $@
$(package)/bin/%: $(BUILD)/bin/%
	@mkdir -p $(@D) && ln -f $< $@
$(package)/lib:
	@mkdir -p $(@D) && ln -sfn ../../lib $@

link_extension = $(link) -shared -Wl,--gc-sections,--version-script,packaging/extension.map \
	-Wl,-rpath,'$$ORIGIN/lib/copse' $(messaging_libs)
$(package)/_client.abi3.so: $(call objects,$(addprefix python/native/,session requests jobs memory)) \
		$(call objects,client/cli/local_cluster) $(library_parts)
	$(announce)
	@$(link_extension)
$(package)/_executor.abi3.so: $(call objects,python/native/executor python/native/memory) \
		$(call objects,$(addprefix executor/,serve line task parcels)) $(call archives,shared)
	$(announce)
	@$(link_extension)

wheel_root := $(BUILD)/wheel
wheel_info := $(wheel_root)/copse-$(release).dist-info
wheel: python $(python_ready)
	$(if $(deps_ready),,$(error make wheel bundles the libraries of .deps, so it takes no DEPS))
	rm -rf $(wheel_root) $(BUILD)/copse-*.whl
	install -D -t $(wheel_root)/copse $(package_files)
	install -D -s -t $(wheel_root)/copse/bin $(programs)
	install -D -s $(BUILD)/lib/libcopse.so $(wheel_root)/copse/lib/$(soname)
	packaging/bundle-libraries $(DEPS) $(wheel_root)/copse $(programs)
	find $(wheel_root) -type l -delete
	install -D -m 644 -t $(wheel_info) python/dist-info/*
	install -D -m 644 -t $(wheel_info)/licenses LICENSE
	sed -i 's/@RELEASE@/$(release)/; s/@MACHINE@/$(shell uname -m)/' $(wheel_info)/METADATA $(wheel_info)/WHEEL
	$(PYTHON) -m wheel pack $(wheel_root) --dest-dir $(BUILD)
	rm -rf $(wheel_root)

# Beside `make install`, whose programs and libraries it uses.
install-python: $(package_files)
	site=$(DESTDIR)$(PYTHON_SITE) && install -D -m 644 -t "$$site/copse" $(package_files) && \
		ln -sfnr "$(root)/bin" "$$site/copse/bin" && ln -sfnr "$(root)/lib" "$$site/copse/lib"
