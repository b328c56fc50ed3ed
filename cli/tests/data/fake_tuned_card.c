// Laid over fake_card.c: two cards, on which a kernel's block decides what becomes of it.
// Each launch of `saxpy` is noted in $HOME/launches as its card and its warps.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HANGS = 1, ABORTS = 2, FAULTS = 3, WRONG = 4, REFUSED = 5, ORIGINAL = 8, FASTEST = 20, LUCKY = 30, FLAKY = 31 };

static int card, fault, has_met_original_again;
static float ms = 0.001f;

static FILE* open_at_home(const char* name, const char* mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("HOME"), name);
    return fopen(path, mode);
}

int cuDeviceGetCount(int* count) { return *count = 2, 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = card = ordinal, 0; }
int cuCtxSynchronize(void) { return fault; }
int cuStreamSynchronize(void) { return fault; }
int cuEventElapsedTime_v2(float* elapsed) { return *elapsed = ms, 0; }

// Two kernels are set up with no launch between only when a finalist meets the original again.
static int set_up;
int cuModuleGetFunction(char** function, void* module, const char* name) {
    if (!strcmp(name, "saxpy")) has_met_original_again = ++set_up == 2;
    return *function = strdup(name), 0;
}

int cuLaunchKernel(const char* kernel, int x, int y, int z, int threads) {
    int (*launch)(const char*) = dlsym(RTLD_NEXT, "cuLaunchKernel");
    if (strcmp(kernel, "saxpy")) return launch(kernel);
    int warps = threads / 32;
    set_up = 0;
    FILE* launches = open_at_home("launches", "a");
    fprintf(launches, "%d %d\n", card, warps);
    fclose(launches);
    if (warps == HANGS && !open_at_home("mended", "r")) {
        FILE* hung = open_at_home("hung", "w");
        fprintf(hung, "%d\n", getpid());
        fclose(hung);
        sleep(600);
    }
    if (warps == ABORTS) abort();
    if (warps == FAULTS) fault = 700;
    if (warps == REFUSED) return 701;
    // Those that fail would be the fastest.
    ms = 0.05f + 0.01f * abs(warps - FASTEST);
    if (warps == WRONG || warps == FLAKY || (warps == LUCKY && !has_met_original_again)) ms = 0.01f;
    if (warps == LUCKY && has_met_original_again) ms = 0.2f;
    return launch(warps == WRONG || (warps == FLAKY && has_met_original_again) ? "reference" : kernel);
}
