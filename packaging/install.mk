# make install, uninstall and dist. The libraries of .deps are copied into PREFIX/lib/copse, so that
# the checkout may go; those of DEPS=prefix are used where they are.

PREFIX ?= /usr/local
OBJCOPY ?= objcopy
root = $(DESTDIR)$(PREFIX)
documented := copse copse-scheduler copse-worker
dist_name := copse-$(release)-linux-$(shell uname -m)$(variant:%=-%)

.PHONY: installable install uninstall dist

# One object, in which all names but the public ones are local.
$(BUILD)/lib/libcopse.a: $(library_parts)
	$(announce)
	@$(LD) -r -o $(BUILD)/obj/libcopse.o $^
	@$(OBJCOPY) --wildcard --keep-global-symbol='copse_*' $(BUILD)/obj/libcopse.o
	@rm -f $@ && $(AR) rcs $@ $(BUILD)/obj/libcopse.o

$(BUILD)/man/%.1: $(BUILD)/bin/% packaging/man-page.bash
	$(announce)
	@packaging/man-page.bash $< > $@

# Systemd wants the absolute path of a program outside its own search path.
install_units = for unit in packaging/systemd/*.service; do \
	sed 's|^ExecStart=|&$(if $(relocatable),,$(PREFIX)/bin/)|' $$unit \
	> "$(root)/lib/systemd/system/$${unit\#\#*/}"; done

installable: $(programs) $(BUILD)/lib/libcopse.a $(documented:%=$(BUILD)/man/%.1)
install: installable
	install -d "$(root)"/bin "$(root)"/include "$(root)"/lib/pkgconfig "$(root)"/lib/systemd/system \
		"$(root)"/share/man/man1 "$(root)"/share/bash-completion/completions "$(root)"/share/doc/copse \
		"$(root)"/share/zsh/site-functions "$(root)"/share/fish/vendor_completions.d
	install $(programs) "$(root)/bin"
	install -m 644 client/include/*.h "$(root)/include"
	install -m 644 $(BUILD)/lib/libcopse.a "$(root)/lib"
	install $(BUILD)/lib/libcopse.so "$(root)/lib/libcopse.so.$(release)"
	ln -sf libcopse.so.$(release) "$(root)/lib/$(soname)"
	ln -sf $(soname) "$(root)/lib/libcopse.so"
	sed 's/@RELEASE@/$(release)/; s/@LIBRARIES@/$(messaging_libs)/' packaging/copse.pc.in \
		> "$(root)/lib/pkgconfig/copse.pc"
	$(install_units)
	install -m 644 $(documented:%=$(BUILD)/man/%.1) "$(root)/share/man/man1"
	for name in $(documented); do \
		install -m 644 packaging/completion.bash "$(root)/share/bash-completion/completions/$$name"; \
		install -m 644 packaging/completion.fish "$(root)/share/fish/vendor_completions.d/$$name.fish"; done
	install -m 644 packaging/completion.zsh "$(root)/share/zsh/site-functions/_copse"
	cp -R LICENSE README.md CHANGELOG.md CONTRIBUTING.md docs deploy examples "$(root)/share/doc/copse"
	rm -rf "$(root)/lib/copse"
ifneq ($(deps_ready),)
	packaging/bundle-libraries $(DEPS) "$(root)" $(programs)
else ifneq ($(abspath $(DEPS)),$(abspath $(PREFIX)))
	ln -s $(prefix_lib) "$(root)/lib/copse"
endif

uninstall:
	cd "$(root)" && rm -rf $(programs:$(BUILD)/%=%) $(patsubst client/%,%,$(wildcard client/include/*.h)) \
		lib/libcopse.* lib/copse lib/pkgconfig/copse.pc share/doc/copse \
		$(patsubst packaging/systemd/%,lib/systemd/system/%,$(wildcard packaging/systemd/*)) \
		$(documented:%=share/man/man1/%.1) $(documented:%=share/bash-completion/completions/%) \
		$(documented:%=share/fish/vendor_completions.d/%.fish) share/zsh/site-functions/_copse

dist:
	$(if $(deps_ready),,$(error make dist bundles the libraries of .deps, so it takes no DEPS))
	rm -rf $(BUILD)/$(dist_name)
	$(MAKE) install DESTDIR= PREFIX=$(BUILD)/$(dist_name) relocatable=1
	tar -C $(BUILD) --owner=0 --group=0 --sort=name -czf $(BUILD)/$(dist_name).tar.gz $(dist_name)
	rm -rf $(BUILD)/$(dist_name)
