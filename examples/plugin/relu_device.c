// The smallest useful plugin: a device that runs Relu on float32, and leaves the rest to the CPU.
//
//   cc -shared -fPIC -I PREFIX/include relu_device.c -o relu_device.so

#include <gradwire/plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct GwDevice {
  char unused;  // A real one would hold its driver's handles.
};

struct GwExecutable {
  size_t elements;
};

static GwStatus Refuse(GwStatus status, const char* reason, GwError* error) {
  snprintf(error->message, error->capacity, "%s", reason);
  return status;
}

static GwStatus Open(const GwOptions* options, GwDevice** device, GwError* error) {
  if (options->count > 0) return Refuse(GW_FAILED, "it has no options", error);
  *device = malloc(sizeof(GwDevice));
  return *device != NULL ? GW_OK : GW_OUT_OF_MEMORY;
}

static void Close(GwDevice* device) { free(device); }

static void Describe(GwDevice* device, GwDeviceInfo* info) {
  info->description = "an example that runs Relu";
  info->dtypes = 1U << GW_FLOAT32;
  info->alignment = sizeof(float);
  info->max_operations = 1;  // So it never has to read the ONNX.
}

static GwStatus Takes(GwDevice* device, const GwProgram* program, GwError* error) {
  const int is_relu = program->operator_count == 1 && strcmp(program->operators[0], "Relu") == 0;
  if (is_relu && program->input_count == 1) return GW_OK;
  return Refuse(GW_UNSUPPORTED, "it runs only Relu", error);
}

static GwStatus Compile(GwDevice* device, const GwProgram* program, GwExecutable** executable,
                        GwError* error) {
  *executable = malloc(sizeof(GwExecutable));
  if (*executable == NULL) return GW_OUT_OF_MEMORY;
  (*executable)->elements = program->inputs[0]->bytes / sizeof(float);
  return GW_OK;
}

static void ReleaseExecutable(GwDevice* device, GwExecutable* executable) { free(executable); }

// Its memory is the host's, so a buffer is just its bytes.
static GwStatus Allocate(GwDevice* device, size_t bytes, GwBuffer** buffer, GwError* error) {
  *buffer = malloc(bytes);
  return *buffer != NULL ? GW_OK : GW_OUT_OF_MEMORY;
}

static void ReleaseBuffer(GwDevice* device, GwBuffer* buffer) { free(buffer); }

static GwStatus CopyIn(GwDevice* device, GwBuffer* to, const void* from, size_t bytes,
                       GwError* error) {
  memcpy(to, from, bytes);
  return GW_OK;
}

static GwStatus CopyOut(GwDevice* device, void* to, GwBuffer* from, size_t bytes, GwError* error) {
  memcpy(to, from, bytes);
  return GW_OK;
}

static GwStatus Launch(GwDevice* device, GwExecutable* executable, GwBuffer* const* inputs,
                       GwBuffer* const* outputs, GwError* error) {
  const float* x = (const float*)inputs[0];
  float* y = (float*)outputs[0];
  for (size_t i = 0; i < executable->elements; ++i) y[i] = x[i] < 0 ? 0 : x[i];
  return GW_OK;
}

// Launch has done the work already.
static GwStatus Wait(GwDevice* device, uint32_t milliseconds, GwError* error) { return GW_OK; }

const GwPluginApi* GwGetPluginApi(void) {
  static const GwPluginApi kApi = {
      .struct_size = sizeof(GwPluginApi),
      .abi = GW_PLUGIN_ABI,
      .open = Open,
      .close = Close,
      .describe = Describe,
      .takes = Takes,
      .compile = Compile,
      .release_executable = ReleaseExecutable,
      .allocate = Allocate,
      .release_buffer = ReleaseBuffer,
      .copy_in = CopyIn,
      .copy_out = CopyOut,
      .launch = Launch,
      .wait = Wait,
  };
  return &kApi;
}
