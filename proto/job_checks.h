/* The `check` of each job_schema. */
#pragma once

#include "proto/job_options.h"

bool check_reading(const json_t *spec, struct error *error);
bool check_load(const json_t *spec, struct error *error);
bool check_unload(const json_t *spec, struct error *error);
bool check_train(const json_t *spec, struct error *error);
bool check_dry_run(const json_t *spec, struct error *error);
bool check_tune(const json_t *spec, struct error *error);
bool check_predict(const json_t *spec, struct error *error);
bool check_evaluate(const json_t *spec, struct error *error);
bool check_generate(const json_t *spec, struct error *error);
