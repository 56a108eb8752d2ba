/* gc/discover/link_rules.h: the stored rules of a local source that was named by a link.
 * Such a source lies under two folders: the one that holds it, and the one that holds the link. */
#pragma once

#include "gc/discover/rule_finder.h"

/* Adds the rules that hold at each of these addresses to a book that the search has
 * filled. A rule for the source itself overrides them. Against one from above the source, what
 * keeps more wins. */
void link_rules_add(const struct rule_search *search, const struct strings *link_folders,
                    struct rulebook *book);
