/* cli/values.h: reads an option's value into a field of the type named. Errors are ERR_USAGE. */
#pragma once

#include "gc/model/policy.h"

int set_switch(void *boolean, const char *value, struct err *err);
int set_text(void *pointer, const char *value, struct err *err); /* borrows `value` */
int set_size(void *uint64, const char *value, struct err *err);
int set_duration(void *int64, const char *value, struct err *err);
int set_positive_duration(void *int64, const char *value, struct err *err);
int set_time(void *int64, const char *value, struct err *err);
int set_time_or_age(void *int64, const char *value, struct err *err);
int set_price(void *price, const char *value, struct err *err);
int set_number(void *int64, const char *value, struct err *err);
int set_unsigned(void *uint, const char *value, struct err *err);
int set_parallelism(void *uint, const char *value, struct err *err);
int set_batch(void *uint, const char *value, struct err *err);
int set_mode(void *mode, const char *value, struct err *err);
int set_addressing(void *pointer, const char *value, struct err *err);
int set_encryption(void *pointer, const char *value, struct err *err);
int set_word(void *pointer, const char *value, struct err *err); /* fit for an HTTP header */
int set_orphans(void *any, const char *value, struct err *err);
int set_reclaim(void *uint, const char *value, struct err *err);
int set_cache_policy(void *policy, const char *value, struct err *err);
int set_populate(void *populate, const char *value, struct err *err);
int set_reap_mode(void *mode, const char *value, struct err *err);
int set_window(void *window, const char *value, struct err *err);
int add_text(void *strings, const char *value, struct err *err);
int add_list(void *strings, const char *value, struct err *err); /* split at commas */
int add_catalog(void *strings, const char *value, struct err *err);
int add_retain(void *policy, const char *value, struct err *err);
