/* Patterns over instructions, for rewrites of your own. See docs/building-programs.md. */
#ifndef GRAPHKILN_C_MATCH_H
#define GRAPHKILN_C_MATCH_H

#include <graphkiln/c/build.h>

GRAPHKILN_BEGIN

/* It never changes, and shares its parts with the matchers that it was made from. */
GRAPHKILN_HANDLE(matcher);
/* The instructions that a match gave names to. */
GRAPHKILN_HANDLE(bindings);

graphkiln_status graphkiln_matcher_create_any(graphkiln_matcher_t* out);
/* By its operation's name, such as "add" or "@literal". */
graphkiln_status graphkiln_matcher_create_name(graphkiln_matcher_t* out, const char* name);
graphkiln_status graphkiln_matcher_create_used_once(graphkiln_matcher_t* out);
/* Anything but a view that reorders, repeats or skips elements. */
graphkiln_status graphkiln_matcher_create_standard_shape(graphkiln_matcher_t* out);
/* Exactly these inputs. Those of add, mul, min, max and equal match in either order. */
graphkiln_status graphkiln_matcher_create_args(graphkiln_matcher_t* out,
                                               const const_graphkiln_matcher_t* parts, size_t count);
/* These two choose the inputs that the parts given to graphkiln_matcher_with apply to. Of either_arg's two
 * parts, one must match each input. */
graphkiln_status graphkiln_matcher_create_arg(graphkiln_matcher_t* out, size_t index);
graphkiln_status graphkiln_matcher_create_either_arg(graphkiln_matcher_t* out, size_t first, size_t second);
graphkiln_status graphkiln_matcher_create_any_of(graphkiln_matcher_t* out,
                                                 const const_graphkiln_matcher_t* parts, size_t count);
graphkiln_status graphkiln_matcher_create_all_of(graphkiln_matcher_t* out,
                                                 const const_graphkiln_matcher_t* parts, size_t count);
graphkiln_status graphkiln_matcher_create_none_of(graphkiln_matcher_t* out,
                                                  const const_graphkiln_matcher_t* parts, size_t count);

/* A matcher that asks for `parts` too. */
graphkiln_status graphkiln_matcher_with(graphkiln_matcher_t* out, const_graphkiln_matcher_t matcher,
                                        const const_graphkiln_matcher_t* parts, size_t count);
/* A matcher that names its instruction. Where a name is bound twice, both must be the same instruction. */
graphkiln_status graphkiln_matcher_bind(graphkiln_matcher_t* out, const_graphkiln_matcher_t matcher,
                                        const char* name);

/* Gives NULL if the instruction does not match, or has been replaced. */
graphkiln_status graphkiln_matcher_match(graphkiln_bindings_t* out, const_graphkiln_matcher_t matcher,
                                         const_graphkiln_instruction_t instruction);
graphkiln_status graphkiln_bindings_size(size_t* out, const_graphkiln_bindings_t bindings);
graphkiln_status graphkiln_bindings_get(const_graphkiln_instruction_t* out,
                                        const_graphkiln_bindings_t bindings, size_t index);
graphkiln_status graphkiln_bindings_get_name(const char** out, const_graphkiln_bindings_t bindings,
                                             size_t index);

GRAPHKILN_END

#endif
