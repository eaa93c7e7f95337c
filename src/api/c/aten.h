// What the Python package's PyTorch backend calls. It is no part of the public interface, and changes with
// the package.
#pragma once

#include <graphkiln/graphkiln.h>

GRAPHKILN_BEGIN

/// A JSON list of names.
graphkiln_status graphkiln_private_aten_operators(graphkiln_text_t* out);
/// `graph` is an aten::Graph as JSON. Gives a JSON object: why each call cannot be lowered.
graphkiln_status graphkiln_private_aten_unsupported(graphkiln_text_t* out, const char* graph);
/// `weights` has for each input its bytes on the host, or null for a parameter. Unless they are copied, they
/// must outlive the program.
graphkiln_status graphkiln_private_aten_parse(graphkiln_program_t* out, const char* graph,
                                              const void* const* weights, bool copies);
/// Queues a run on `stream`. `numbers` holds the address and sizes of each input, then the address and number
/// of elements of each result. Those with no address are given in `results`, unless that is null.
graphkiln_status graphkiln_private_aten_run(graphkiln_argument_t* results, const_graphkiln_program_t program,
                                            const int64_t* numbers, size_t count, void* stream);
/// `pairs` holds addresses, each followed by the word expected there. None is read after the first that
/// differs.
graphkiln_status graphkiln_private_aten_words_hold(bool* out, const uint64_t* pairs, size_t count);

GRAPHKILN_END
