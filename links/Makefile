# SPDX-License-Identifier: GPL-2.0
#
# Installs rxe-links with its udev rule and its services.

PREFIX ?= /usr/local
export PREFIX DESTDIR

root := "$$DESTDIR$$PREFIX"
configuration := "$$DESTDIR"/etc/rdma/rxe.conf
templates := udev/rules.d/90-rxe-links.rules systemd/system/rxe-link@.service \
	systemd/system/rxe-links.service
# It is started at boot without being enabled, as rdma-core's services are.
wanted := lib/systemd/system/multi-user.target.wants/rxe-links.service

.PHONY: install uninstall

install:
	install -D rxe-links $(root)/sbin/rxe-links
	install -D --mode=644 rxe-links.8 $(root)/share/man/man8/rxe-links.8
ifneq ($(and $(filter 1,$(words $(PREFIX))),$(filter /usr /usr/local,$(PREFIX:/=))),)
	for file in $(templates); do \
		sed 's|@SBINDIR@|$(PREFIX:/=)/sbin|' $${file##*/}.in | \
			install -D --mode=644 /dev/stdin $(root)/lib/$$file || exit; \
	done
	mkdir -p $(root)/$(dir $(wanted))
	ln -sf ../rxe-links.service $(root)/$(wanted)
else
	@echo "systemd and udev look only in /usr and /usr/local, so nothing will run rxe-links at boot."
endif
	[ -e $(configuration) ] || install -D --mode=644 rxe.conf $(configuration)

# A configuration that has been edited stays.
uninstall:
	rm -f $(addprefix $(root)/,sbin/rxe-links share/man/man8/rxe-links.8 $(wanted) \
		$(addprefix lib/,$(templates)))
	! cmp -s rxe.conf $(configuration) || rm $(configuration)
