/* Stands in for the driver's libnvidia-ml.so.1. Card N is 10 * (N + 1) percent busy with N + 1 GiB in use, and card 2
 * is lost. On each, the process that asks holds 1 MiB and process 1 holds the rest. */
#include <stdint.h>
#include <unistd.h>

typedef struct { unsigned gpu, memory; } Utilization;
typedef struct { unsigned long long total, free, used; } Memory;
typedef struct { unsigned pid; unsigned long long used; unsigned gpu_instance, compute_instance; } Process;

int nvmlInit_v2(void) { return 0; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **card) {
    *card = (void *)(uintptr_t)(index + 1);
    return index == 2 ? 15 : 0;
}

int nvmlDeviceGetUtilizationRates(void *card, Utilization *rates) {
    *rates = (Utilization){10 * (uintptr_t)card, 1};
    return 0;
}

int nvmlDeviceGetMemoryInfo(void *card, Memory *memory) {
    unsigned long long total = 80ULL << 30, used = (unsigned long long)(uintptr_t)card << 30;
    *memory = (Memory){total, total - used, used};
    return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *card, unsigned *count, Process *processes) {
    processes[0] = (Process){1, ((unsigned long long)(uintptr_t)card << 30) - (1 << 20), 0, 0};
    processes[1] = (Process){getpid(), 1 << 20, 0, 0};
    *count = 2;
    return 0;
}
