/* Addresses as people write them: HOST:PORT, [::1]:PORT, HOST or :PORT. */
#pragma once

#include "common/error.h"

#include <stdint.h>

#define SCHEDULER_PORT 7786

struct address {
    char host[240]; /* without brackets */
    uint16_t port;
};

struct address_text {
    char text[256];
};

/* A part that `text` leaves out keeps the value it has in `address`. */
bool address_parse(const char *text, struct address *address, struct error *error);
struct address_text address_format(const struct address *address);
/* The scheduler that `text`, or else $COPSE_SCHEDULER, names; by default 127.0.0.1:7786. */
bool address_of_scheduler(const char *text, struct address *out, struct error *error);
/* Replaces a host name with its number, IPv4 if it has one. Blocks on the look-up. */
bool address_resolve(struct address *address, struct error *error);
/* Both take a host without a port or brackets. */
bool host_is_loopback(const char *host);
bool host_is_wildcard(const char *host);
/* Replaces an address that stands for all of this machine's by its name. */
void address_name_this_machine(struct address *address);
