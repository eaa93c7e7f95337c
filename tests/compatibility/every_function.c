/* A C program for MIGraphX that calls each function of its interface.
 *
 * usage: every_function ONNX TF FOLDER
 * ONNX has an input "x" of [batch, 3], and TF an input "x" and a node "y". */
#include <migraphx/migraphx.h>
#include <stdio.h>
#include <string.h>

#define EXPECT(condition) ((condition) ? (void)0 : fail(__LINE__))
#define DO(call) EXPECT(migraphx_##call == migraphx_status_success)
#define END(kind, handle) (DO(kind##_assign_to(handle, handle)), DO(kind##_destroy(handle)))

static void fail(int line) {
  fprintf(stderr, "line %d failed\n", line);
  exit(1);
}

static size_t lengths[] = {2, 3};
static float values[] = {1, -2, 3, -4, 5, -6};
static migraphx_shape_t matrix;
static migraphx_target_t target;
static migraphx_program_parameters_t inputs;
static migraphx_dynamic_dimension_t batch;
static migraphx_dynamic_dimensions_t batch_of_rows;

static void shapes(void) {
  size_t strides[] = {1, 2}, typical = 4, number = 0;
  const size_t* sizes;
  bool flag;
  migraphx_shape_t turned, scalar, dynamic;
  migraphx_shape_datatype_t type;
  migraphx_optimals_t optimals;
  migraphx_dynamic_dimension_t three;
  migraphx_dynamic_dimensions_t found;
  const_migraphx_dynamic_dimension_t pair[2];

  DO(shape_create(&matrix, migraphx_shape_float_type, lengths, 2));
  DO(shape_create_with_strides(&turned, migraphx_shape_float_type, lengths, 2, strides, 2));
  DO(shape_create_scalar(&scalar, migraphx_shape_half_type));
  DO(shape_type(&type, scalar)), EXPECT(type == migraphx_shape_half_type);
  DO(shape_lengths(&sizes, &number, turned)), EXPECT(number == 2 && sizes[1] == 3);
  DO(shape_strides(&sizes, &number, matrix)), EXPECT(number == 2 && sizes[0] == 3);
  DO(shape_elements(&number, matrix)), EXPECT(number == 6);
  DO(shape_bytes(&number, matrix)), EXPECT(number == 24);
  DO(shape_ndim(&number, matrix)), EXPECT(number == 2);
  DO(shape_index(&number, turned, 1)), EXPECT(number == 2);
  DO(shape_standard(&flag, turned)), EXPECT(!flag);
  DO(shape_equal(&flag, matrix, turned)), EXPECT(!flag);

  DO(optimals_create(&optimals, &typical, 1));
  DO(dynamic_dimension_create_min_max_optimals(&batch, 1, 8, optimals));
  DO(dynamic_dimension_create_min_max(&three, 3, 3));
  DO(dynamic_dimension_is_fixed(&flag, three)), EXPECT(flag);
  pair[0] = batch, pair[1] = three;
  DO(dynamic_dimensions_create(&batch_of_rows, pair, 2));
  DO(shape_create_dynamic(&dynamic, migraphx_shape_float_type, batch_of_rows));
  DO(shape_dynamic(&flag, dynamic)), EXPECT(flag);
  DO(shape_dyn_dims(&found, dynamic));
  DO(dynamic_dimensions_size(&number, found)), EXPECT(number == 2);
  DO(dynamic_dimensions_get(&pair[1], found, 0));
  DO(dynamic_dimension_equal(&flag, pair[1], batch)), EXPECT(flag);
  END(shape, turned), END(shape, scalar), END(shape, dynamic);
  END(optimals, optimals), END(dynamic_dimension, three), END(dynamic_dimensions, found);
}

static void arguments(const char* path) {
  migraphx_argument_t borrowed, empty, generated, loaded;
  const_migraphx_shape_t shape;
  bool same;
  DO(argument_create(&borrowed, matrix, values));
  DO(argument_shape(&shape, borrowed));
  DO(argument_create_empty(&empty, shape));
  DO(argument_generate(&generated, shape, 1));
  DO(argument_equal(&same, empty, generated)), EXPECT(!same);
  DO(argument_save(borrowed, path));
  DO(argument_load(&loaded, path));
  DO(argument_equal(&same, loaded, borrowed)), EXPECT(same);
  DO(program_parameters_create(&inputs));
  DO(program_parameters_add(inputs, "x", loaded));
  END(argument, borrowed), END(argument, empty), END(argument, generated), END(argument, loaded);
}

static float* floats_in(migraphx_arguments_t list, size_t index) {
  const_migraphx_argument_t argument;
  char* buffer;
  DO(arguments_get(&argument, list, index));
  DO(argument_buffer(&buffer, argument));
  return (float*)buffer;
}

/* A custom operator that scales its first input into its second. */

static migraphx_status copy_factor(void** out, void* factor) {
  *out = memcpy(malloc(sizeof(float)), factor, sizeof(float));
  return migraphx_status_success;
}

static migraphx_status delete_factor(void* factor) {
  free(factor);
  return migraphx_status_success;
}

static migraphx_status scaled_shape(migraphx_shape_t out, void* factor, char* message, size_t size,
                                    migraphx_shapes_t given) {
  const_migraphx_shape_t last;
  DO(shapes_get(&last, given, 1));
  return migraphx_shape_assign_to(out, last);
}

static migraphx_status scale(migraphx_argument_t out, void* factor, char* message, size_t size,
                             migraphx_context_t context, migraphx_shape_t output,
                             migraphx_arguments_t given) {
  const_migraphx_argument_t last;
  for (int i = 0; i < 6; ++i) floats_in(given, 1)[i] = floats_in(given, 0)[i] * *(float*)factor;
  DO(arguments_get(&last, given, 1));
  return migraphx_argument_assign_to(out, last);
}

static migraphx_status aliases(size_t* out, size_t* count, void* factor, char* message, size_t size,
                               migraphx_shapes_t given) {
  *out = *count = 1;
  return migraphx_status_success;
}

static migraphx_status offloads(bool* out, void* factor, char* message, size_t size) {
  *out = false;
  return migraphx_status_success;
}

static void register_scale(float factor) {
  migraphx_experimental_custom_op_t op;
  DO(experimental_custom_op_create(&op, &factor, copy_factor, delete_factor, "float", "scale"));
  DO(experimental_custom_op_set_compute_shape(op, scaled_shape));
  DO(experimental_custom_op_set_compute(op, scale));
  DO(experimental_custom_op_set_output_alias(op, aliases));
  DO(experimental_custom_op_set_runs_on_offload_target(op, offloads));
  DO(experimental_custom_op_register(op));
  END(experimental_custom_op, op);
}

static migraphx_instructions_t list_of(size_t count, migraphx_instruction_t first,
                                       migraphx_instruction_t second) {
  const_migraphx_instruction_t items[] = {first, second};
  migraphx_instructions_t list;
  DO(instructions_create(&list, items, count));
  return list;
}

/* if (true) scale(x) else scale(x), summed along each row. */
static migraphx_program_t build(void) {
  char name[16], yes = 1;
  migraphx_program_t program;
  migraphx_module_t main_module, sides[2], loose;
  migraphx_modules_t bodies;
  migraphx_shape_t flag;
  migraphx_operation_t custom, branch, part, sum;
  migraphx_instruction_t x, last, other;
  migraphx_instructions_t operands;

  DO(program_create(&program));
  DO(program_get_main_module(&main_module, program));
  DO(module_add_parameter(&x, main_module, "x", matrix));
  DO(module_add_allocation(&other, main_module, matrix));
  DO(operation_create(&custom, "scale", NULL));
  DO(module_add_instruction(&last, main_module, custom, operands = list_of(2, x, other)));
  for (int i = 0; i < 2; ++i) {
    DO(program_create_module(&sides[i], program, i == 0 ? "then" : "else"));
    DO(module_add_return(&other, sides[i], list_of(1, last, NULL)));
  }
  DO(modules_create(&bodies, sides, 2));
  DO(shape_create_scalar(&flag, migraphx_shape_bool_type));
  DO(module_add_literal(&last, main_module, flag, &yes));
  DO(operation_create(&branch, "if", NULL));
  DO(module_add_instruction_with_mod_args(&last, main_module, branch, list_of(1, last, NULL), bodies));
  DO(operation_create(&part, "get_tuple_elem", "{index: 0}"));
  DO(module_add_instruction(&last, main_module, part, list_of(1, last, NULL)));
  DO(operation_create(&sum, "reduce_sum", "{axes: [%i]}", 1));
  DO(operation_name(name, sizeof(name), sum)), EXPECT(strcmp(name, "reduce_sum") == 0);
  DO(module_add_instruction(&last, main_module, sum, list_of(1, last, NULL)));
  DO(program_print(program));

  DO(module_create(&loose, name));
  DO(module_add_parameter(&other, loose, "unattached", flag));
  DO(module_print(loose));
  END(operation, sum), END(instruction, x), END(instructions, operands), END(modules, bodies);
  return program;
}

static migraphx_status keep_trace(migraphx_trace_info_t info, void* kept) {
  return migraphx_trace_info_assign_to((migraphx_trace_info_t)kept, info);
}

static void run(migraphx_program_t program) {
  size_t number;
  const char* name;
  void* queue;
  migraphx_compile_options_t options;
  migraphx_program_parameter_shapes_t parameters;
  const_migraphx_shape_t shape;
  const_migraphx_argument_t traced;
  migraphx_shapes_t outputs;
  migraphx_arguments_t results[3];
  migraphx_context_t context;
  migraphx_trace_info_t info;

  DO(compile_options_create(&options));
  DO(compile_options_set_offload_copy(options, true));
  DO(compile_options_set_fast_math(options, false));
  DO(compile_options_set_exhaustive_tune_flag(options, false));
  DO(program_compile(program, target, options));
  DO(program_get_parameter_shapes(&parameters, program));
  DO(program_parameter_shapes_size(&number, parameters)), EXPECT(number == 1);
  DO(program_parameter_shapes_names(&name, parameters));
  DO(program_parameter_shapes_get(&shape, parameters, name));
  DO(program_get_output_shapes(&outputs, program));
  DO(shapes_size(&number, outputs)), EXPECT(number == 1);

  DO(trace_info_create(&info));
  DO(program_run(&results[0], program, inputs));
  DO(program_run_async(&results[1], program, inputs, NULL, "ihipStream_t"));
  DO(program_run_trace(&results[2], program, inputs, keep_trace, info));
  DO(program_experimental_get_context(&context, program));
  DO(context_get_queue(&queue, context)), EXPECT(queue == NULL);
  DO(context_finish(context));
  for (int i = 0; i < 3; ++i) {
    DO(arguments_size(&number, results[i])), EXPECT(number == 1);
    EXPECT(floats_in(results[i], 0)[0] == 20 && floats_in(results[i], 0)[1] == -50);
    END(arguments, results[i]);
  }
  DO(trace_info_get_index(&number, info)), EXPECT(number > 0);
  DO(trace_info_get_name(&name, info)), EXPECT(*name != '\0');
  DO(trace_info_get_result(&traced, info));
  END(compile_options, options), END(program_parameter_shapes, parameters);
  END(shapes, outputs), END(trace_info, info);
}

static void save_and_load(migraphx_program_t program, const char* path) {
  bool same;
  migraphx_file_options_t options;
  migraphx_program_t loaded, copy;
  DO(file_options_create(&options));
  DO(file_options_set_file_format(options, "json"));
  DO(save(program, path, options));
  DO(load(&loaded, path, options));
  DO(program_sort(loaded));
  DO(program_equal(&same, loaded, program)), EXPECT(same);
  DO(program_create(&copy));
  DO(program_assign_to(copy, loaded));
  END(file_options, options), END(program, loaded);
  run(copy);
}

static size_t read_file(char* bytes, size_t room, const char* path) {
  FILE* file = fopen(path, "rb");
  const size_t size = fread(bytes, 1, room, file);
  fclose(file);
  return size;
}

static void parse_and_quantize(const char* path) {
  char bytes[4096], *name;
  size_t count;
  migraphx_onnx_options_t options;
  migraphx_program_t programs[6];
  migraphx_quantize_op_names_t names;
  migraphx_quantize_int8_options_t int8;
  migraphx_quantize_fp8_options_t fp8;

  DO(get_onnx_operators_size(&count));
  DO(get_onnx_operator_name_at_index(&name, count - 1)), EXPECT(*name != '\0');
  DO(onnx_options_create(&options));
  DO(onnx_options_set_default_dyn_dim_value(options, batch));
  DO(onnx_options_set_dyn_input_parameter_shape(options, "x", batch_of_rows));
  DO(onnx_options_set_default_loop_iterations(options, 10));
  DO(onnx_options_set_limit_loop_iterations(options, 100));
  DO(onnx_options_set_use_debug_symbols(options, true));
  DO(onnx_options_set_external_data_path(options, "."));
  for (int i = 0; i < 5; ++i) DO(parse_onnx(&programs[i], path, options));
  DO(onnx_options_set_default_dim_value(options, 2));
  DO(onnx_options_set_input_parameter_shape(options, "x", lengths, 2));
  DO(parse_onnx_buffer(&programs[5], bytes, read_file(bytes, sizeof(bytes), path), options));

  DO(quantize_fp16(programs[0]));
  DO(quantize_bf16(programs[1]));
  DO(quantize_op_names_create(&names));
  DO(quantize_op_names_add(names, "dot"));
  DO(quantize_fp16_with_op_names(programs[2], names));
  DO(quantize_bf16_with_op_names(programs[3], names));
  DO(quantize_int8_options_create(&int8));
  DO(quantize_int8_options_add_op_name(int8, "dot"));
  DO(quantize_int8_options_add_calibration_data(int8, inputs));
  DO(quantize_int8(programs[4], target, int8));
  DO(quantize_fp8_options_create(&fp8));
  DO(quantize_fp8_options_add_calibration_data(fp8, inputs));
  DO(quantize_fp8(programs[5], target, fp8));
  END(onnx_options, options), END(quantize_op_names, names);
  END(quantize_int8_options, int8), END(quantize_fp8_options, fp8);
}

static void parse_tensorflow(const char* path) {
  char bytes[4096];
  const char* output = "y";
  bool same;
  migraphx_tf_options_t options;
  migraphx_program_t from_file, from_bytes;
  DO(tf_options_create(&options));
  DO(tf_options_set_nhwc(options, true));
  DO(tf_options_set_default_dim_value(options, 2));
  DO(tf_options_set_input_parameter_shape(options, "x", lengths, 2));
  DO(tf_options_set_output_names(options, &output, 1));
  DO(parse_tf(&from_file, path, options));
  DO(parse_tf_buffer(&from_bytes, bytes, read_file(bytes, sizeof(bytes), path), options));
  DO(program_equal(&same, from_file, from_bytes)), EXPECT(same);
  END(tf_options, options);
}

int main(int argc, char** argv) {
  char path[4096];
  migraphx_program_t program;
  EXPECT(argc == 4);
  snprintf(path, sizeof(path), "%s/saved", argv[3]);
  EXPECT(migraphx_target_create(&target, "tpu") == migraphx_status_unknown_target);
  DO(target_create(&target, "cpu"));
  shapes();
  arguments(path);
  register_scale(10);
  program = build();
  run(program);
  save_and_load(program, path);
  parse_and_quantize(argv[1]);
  parse_tensorflow(argv[2]);
  END(target, target), END(program_parameters, inputs);
  return 0;
}
