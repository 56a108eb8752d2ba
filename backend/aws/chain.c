/* The first place that is set up decides. If it fails, no later one is tried: that would act under
 * another identity than the user meant. */
#include "backend/aws/providers.h"

#include "base/mem.h"

#include <stdio.h>
#include <string.h>

enum { LONGEST_ROLE_CHAIN = 8 };

static bool has_variable_keys(void) {
    return aws_variable("AWS_ACCESS_KEY_ID") || aws_variable("AWS_SECRET_ACCESS_KEY");
}

static int variable_keys(struct aws_keys *keys, struct err *err) {
    if (aws_keys_set(keys, aws_variable("AWS_ACCESS_KEY_ID"), aws_variable("AWS_SECRET_ACCESS_KEY"),
                     aws_variable("AWS_SESSION_TOKEN"), NULL, err) < 0)
        return err_prefix(err, "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    return 0;
}

static bool has_written_keys(const struct aws_config *config, const char *profile) {
    return aws_setting(config, profile, "aws_access_key_id") ||
           aws_setting(config, profile, "aws_secret_access_key");
}

static bool has_own_keys(const struct aws_config *config, const char *profile) {
    return has_written_keys(config, profile) || aws_setting(config, profile, "credential_process");
}

static const char *first_setting(const struct aws_config *config, const char *profile,
                                 const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (aws_setting(config, profile, names[i]))
            return names[i];
    return NULL;
}

/* The setting by which the profile has an identity that only the AWS CLI can get, or NULL. */
static const char *login_setting(const struct aws_config *config, const char *profile) {
    static const char *const SETTINGS[] = {"login_session", "sso_session", "sso_start_url",
                                           "sso_account_id", "sso_role_name"};
    return first_setting(config, profile, SETTINGS, COUNT_OF(SETTINGS));
}

/* The setting by which the profile begins to name an identity and does not finish, or NULL. */
static const char *stray_setting(const struct aws_config *config, const char *profile) {
    static const char *const SETTINGS[] = {"source_profile", "credential_source",
                                           "web_identity_token_file", "aws_session_token"};
    return first_setting(config, profile, SETTINGS, COUNT_OF(SETTINGS));
}

static int refuse_login(const struct aws_config *config, const char *profile, struct err *err) {
    return err_set(err, ERR_DENIED,
                   "the profile '%s' logs in with %s; name another that has \"credential_process = "
                   "aws configure export-credentials --profile %s --format process\"",
                   profile, login_setting(config, profile), profile);
}

/* The profile's keys, whatever role it names. */
static int own_keys(const struct aws_context *context, const char *profile, struct aws_keys *keys,
                    struct err *err) {
    const struct aws_config *config = context->config;
    const char *command = aws_setting(config, profile, "credential_process");
    if (!has_own_keys(config, profile) && login_setting(config, profile))
        return refuse_login(config, profile, err);
    if (command && !has_written_keys(config, profile))
        return aws_process_keys(context, command, keys, err);
    return aws_keys_set(keys, aws_setting(config, profile, "aws_access_key_id"),
                        aws_setting(config, profile, "aws_secret_access_key"),
                        aws_setting(config, profile, "aws_session_token"), NULL, err);
}

static int named_source_keys(const struct aws_context *context, const char *source,
                             struct aws_keys *keys, struct err *err) {
    if (source && strcasecmp(source, "Environment") == 0)
        return variable_keys(keys, err);
    if (source && strcasecmp(source, "EcsContainer") == 0)
        return aws_container_keys(context, keys, err);
    if (source && strcasecmp(source, "Ec2InstanceMetadata") == 0)
        return aws_instance_keys(context, keys, err);
    return err_set(err, ERR_DENIED,
                   "role_arn needs source_profile, web_identity_token_file, or a credential_source "
                   "of Environment, EcsContainer or Ec2InstanceMetadata");
}

static struct aws_role role_of(const struct aws_config *config, const char *profile) {
    return (struct aws_role){
        .arn = aws_setting(config, profile, "role_arn"),
        .session_name = aws_setting(config, profile, "role_session_name"),
        .external_id = aws_setting(config, profile, "external_id"),
        .duration_seconds = aws_setting(config, profile, "duration_seconds"),
    };
}

/* Follows source_profile to the keys that it all starts from, and notes the roles on the way. */
static int first_keys(const struct aws_context *context, struct aws_role *roles, size_t *count,
                      struct aws_keys *keys, struct err *err) {
    const struct aws_config *config = context->config;
    for (const char *profile = config->profile; *count < LONGEST_ROLE_CHAIN;) {
        struct aws_role role = role_of(config, profile);
        const char *token_file = aws_setting(config, profile, "web_identity_token_file");
        const char *source = aws_setting(config, profile, "source_profile");
        if (!role.arn || (*count > 0 && has_own_keys(config, profile)))
            return own_keys(context, profile, keys, err);
        if (token_file)
            return aws_web_identity_keys(context, &role, token_file, keys, err);
        if (aws_setting(config, profile, "mfa_serial"))
            return err_set(err, ERR_DENIED,
                           "nobody can be asked for an MFA code; use credential_process instead");
        roles[(*count)++] = role;
        if (!source)
            return named_source_keys(context, aws_setting(config, profile, "credential_source"),
                                     keys, err);
        if (!aws_has_profile(config, source))
            return err_set(err, ERR_DENIED, "the source_profile '%s' does not exist", source);
        profile = source;
    }
    return err_set(err, ERR_DENIED, "source_profile goes round in a circle");
}

static int profile_keys(const struct aws_context *context, struct aws_keys *keys, struct err *err) {
    struct aws_role roles[LONGEST_ROLE_CHAIN];
    size_t count = 0;
    int rc = first_keys(context, roles, &count, keys, err);
    while (rc == 0 && count > 0) {
        struct aws_keys source = *keys;
        *keys = (struct aws_keys){0};
        rc = aws_assume_role(context, &roles[--count], &source, keys, err);
        aws_keys_free(&source);
    }
    snprintf(keys->origin, sizeof keys->origin, "the profile '%s'", context->config->profile);
    return rc < 0 ? err_prefix(err, "%s", keys->origin) : 0;
}

static int from(const char *origin, int rc, struct aws_keys *keys) {
    snprintf(keys->origin, sizeof keys->origin, "%s", origin);
    return rc;
}

int aws_find_keys(const struct aws_context *context, struct aws_keys *keys, struct err *err) {
    const struct aws_config *config = context->config;
    const char *profile = config->profile;
    const char *token_file = aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE");
    bool use_variables = !config->options->profile;
    *keys = (struct aws_keys){0};

    if (use_variables && has_variable_keys()) {
        keys->fixed = true;
        return from("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", variable_keys(keys, err), keys);
    }
    if (aws_setting(config, profile, "role_arn"))
        return profile_keys(context, keys, err);
    if (use_variables && token_file) {
        struct aws_role role = {.arn = aws_variable("AWS_ROLE_ARN"),
                                .session_name = aws_variable("AWS_ROLE_SESSION_NAME")};
        return from("the web identity",
                    aws_web_identity_keys(context, &role, token_file, keys, err), keys);
    }
    if (has_own_keys(config, profile))
        return profile_keys(context, keys, err);
    if (login_setting(config, profile))
        return refuse_login(config, profile, err);
    if (stray_setting(config, profile))
        return err_set(err, ERR_DENIED, "the profile '%s' has %s, but neither role_arn nor keys",
                       profile, stray_setting(config, profile));
    if (use_variables && aws_variable("AWS_ROLE_ARN"))
        return err_set(err, ERR_DENIED, "AWS_ROLE_ARN is set, but not AWS_WEB_IDENTITY_TOKEN_FILE");
    if (aws_in_container())
        return from("the container's role", aws_container_keys(context, keys, err), keys);
    if (config->options->instance_role)
        return from("the instance's role", aws_instance_keys(context, keys, err), keys);
    return err_set(err, ERR_DENIED,
                   "no credentials found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use "
                   "--profile NAME, --instance-role on EC2, or --no-sign-request for a public "
                   "bucket");
}
