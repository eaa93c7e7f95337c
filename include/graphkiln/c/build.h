/* Building and editing programs, under MIGraphX's operator names. See docs/building-programs.md.
 *
 * A call that fails changes nothing. An edit leaves the program uncompiled. One thread at a time may use the
 * modules and instructions of a program. */
#ifndef GRAPHKILN_C_BUILD_H
#define GRAPHKILN_C_BUILD_H

#include <graphkiln/c/program.h>

GRAPHKILN_BEGIN

GRAPHKILN_HANDLE(operation);
GRAPHKILN_HANDLE(instruction);
GRAPHKILN_HANDLE(instructions);
GRAPHKILN_HANDLE(modules);

/* A module belongs to its program. */
typedef struct graphkiln_module* graphkiln_module_t;
typedef const struct graphkiln_module* const_graphkiln_module_t;

/* Operations. */

/* `attributes` is NULL, or a printf format that gives JSON in which words need no quotes: "{axes: [%i]}". */
graphkiln_status graphkiln_operation_create(graphkiln_operation_t* out, const char* name,
                                            const char* attributes, ...);
/* An op builder, such as "gemm" or "einsum". It broadcasts its operands, as operators do not. */
graphkiln_status graphkiln_operation_create_macro(graphkiln_operation_t* out, const char* name,
                                                  const char* options, ...);
/* Writes as much as fits, and a NUL. */
graphkiln_status graphkiln_operation_name(char* out, size_t size, const_graphkiln_operation_t operation);
/* A JSON object, with the defaults filled in. */
graphkiln_status graphkiln_operation_get_attributes(graphkiln_text_t* out,
                                                    const_graphkiln_operation_t operation);

/* Programs. */

graphkiln_status graphkiln_program_create(graphkiln_program_t* out);
graphkiln_status graphkiln_program_get_main_module(graphkiln_module_t* out, graphkiln_program_t program);
/* For the body of an operator such as "if" or "loop". */
graphkiln_status graphkiln_program_create_module(graphkiln_module_t* out, graphkiln_program_t program,
                                                 const char* name);

/* Modules. */

/* A module of no program. It can be built and printed, but not run. */
graphkiln_status graphkiln_module_create(graphkiln_module_t* out, const char* name);
/* Ends such a module, and leaves any other alone. */
graphkiln_status graphkiln_module_destroy(graphkiln_module_t module);
graphkiln_status graphkiln_modules_create(graphkiln_modules_t* out, const graphkiln_module_t* modules,
                                          size_t count);
graphkiln_status graphkiln_module_print(const_graphkiln_module_t module);
graphkiln_status graphkiln_module_to_text(graphkiln_text_t* out, const_graphkiln_module_t module);
/* Each after those that it uses. */
graphkiln_status graphkiln_module_get_instructions(graphkiln_instructions_t* out,
                                                   const_graphkiln_module_t module);

graphkiln_status graphkiln_module_add_parameter(graphkiln_instruction_t* out, graphkiln_module_t module,
                                                const char* name, const_graphkiln_shape_t shape);
/* Copies the buffer. */
graphkiln_status graphkiln_module_add_literal(graphkiln_instruction_t* out, graphkiln_module_t module,
                                              const_graphkiln_shape_t shape, const char* buffer);
/* Memory for a custom operator to write. */
graphkiln_status graphkiln_module_add_allocation(graphkiln_instruction_t* out, graphkiln_module_t module,
                                                 const_graphkiln_shape_t shape);
graphkiln_status graphkiln_module_add_instruction(graphkiln_instruction_t* out, graphkiln_module_t module,
                                                  const_graphkiln_operation_t operation,
                                                  const_graphkiln_instructions_t inputs);
graphkiln_status graphkiln_module_add_instruction_with_mod_args(graphkiln_instruction_t* out,
                                                                graphkiln_module_t module,
                                                                const_graphkiln_operation_t operation,
                                                                const_graphkiln_instructions_t inputs,
                                                                const_graphkiln_modules_t bodies);
/* `before` and `bodies` may be NULL. */
graphkiln_status graphkiln_module_insert_instruction(graphkiln_instruction_t* out, graphkiln_module_t module,
                                                     const_graphkiln_instruction_t before,
                                                     const_graphkiln_operation_t operation,
                                                     const_graphkiln_instructions_t inputs,
                                                     const_graphkiln_modules_t bodies);
/* Replaces any earlier return. A module with none gives its last instruction. */
graphkiln_status graphkiln_module_add_return(graphkiln_instruction_t* out, graphkiln_module_t module,
                                             const_graphkiln_instructions_t outputs);
/* Redirects the uses of `from`, but those that `to` is computed from, and removes what that leaves unused.
 * Both must have the same type and lengths. */
graphkiln_status graphkiln_module_replace_instruction(graphkiln_module_t module,
                                                      const_graphkiln_instruction_t from,
                                                      const_graphkiln_instruction_t to);

/* Instructions. Quantizing a program gives it new ones; the old ones can then only be read. */

graphkiln_status graphkiln_instructions_create(graphkiln_instructions_t* out,
                                               const const_graphkiln_instruction_t* instructions,
                                               size_t count);
graphkiln_status graphkiln_instructions_size(size_t* out, const_graphkiln_instructions_t instructions);
graphkiln_status graphkiln_instructions_get(const_graphkiln_instruction_t* out,
                                            const_graphkiln_instructions_t instructions, size_t index);
/* Another handle to the same instruction. */
graphkiln_status graphkiln_instruction_share(graphkiln_instruction_t* out,
                                             const_graphkiln_instruction_t instruction);
/* Two handles have the same id exactly if they are of the same instruction. */
graphkiln_status graphkiln_instruction_get_id(size_t* out, const_graphkiln_instruction_t instruction);
/* Of a tuple, the shape of its first part. */
graphkiln_status graphkiln_instruction_get_shape(graphkiln_shape_t* out,
                                                 const_graphkiln_instruction_t instruction);
graphkiln_status graphkiln_instruction_get_operation(graphkiln_operation_t* out,
                                                     const_graphkiln_instruction_t instruction);
graphkiln_status graphkiln_instruction_get_inputs(graphkiln_instructions_t* out,
                                                  const_graphkiln_instruction_t instruction);
/* The instructions that use it. */
graphkiln_status graphkiln_instruction_get_outputs(graphkiln_instructions_t* out,
                                                   const_graphkiln_instruction_t instruction);
/* A copy of the value of a "@literal". */
graphkiln_status graphkiln_instruction_get_literal(graphkiln_argument_t* out,
                                                   const_graphkiln_instruction_t instruction);

GRAPHKILN_END

#endif
