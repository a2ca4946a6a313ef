/* Stands in for a hardware vendor's runtime, which users install themselves. */
int npu_distance(int a, int b) { return a > b ? a - b : b - a; }
