/* The outline of a model file, in XGBoost's JSON or UBJSON. Jansson reads neither UBJSON nor NaN,
 * and would take a hundred bytes for each number. Here, lists of numbers stay in the file until
 * they are asked for. */
#pragma once

#include "common/array.h"
#include "common/buffer.h"
#include "common/error.h"

enum item_kind { ITEM_SCALAR, ITEM_TEXT, ITEM_NUMBERS, ITEM_LIST, ITEM_OBJECT };

/* Borrows from the file. */
struct item {
    enum item_kind kind;
    uint8_t marker;     /* UBJSON's type of a scalar or of the numbers; 0 in JSON */
    struct bytes key;   /* in its object */
    struct bytes bytes; /* of a scalar, the text or the numbers, as the file has them */
    size_t count;       /* of the numbers or children */
    struct item *children;
};

typedef ARRAY(double) number_list;

bool document_is_json(struct bytes file);
/* Fails, naming the byte, unless every length and bracket is in order. Free `out` also after a
 * failure. */
bool document_read(struct bytes file, struct item *out, struct error *error);
void document_free(struct item *item);

/* NULL if `object` is NULL or has no such member. */
const struct item *item_member(const struct item *object, const char *key);
/* Of a scalar, or of text that spells a number. NaN for anything else, and for NULL. */
double item_number(const struct item *item);
/* Replaces the contents of `out`; what is no number becomes NaN. False if `item` is no list. */
bool item_numbers(const struct item *item, number_list *out);
/* Of ITEM_NUMBERS in UBJSON. */
double item_at(const struct item *numbers, size_t index);

/* The object that has a model's trees and categories, or NULL. */
const struct item *document_forest(const struct item *document);
