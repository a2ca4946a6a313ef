/* A small detector: finds where a model's pattern fits a grey image best. It needs no headers, so that
   any cross-compiler can build it. */
#ifdef _WIN32
#define API __declspec(dllexport)
#else
#define API __attribute__((visibility("default")))
#endif

#ifdef WITH_NPU
int npu_distance(int a, int b); /* From the vendor's runtime. */
#define distance npu_distance
#else
static int distance(int a, int b) { return a > b ? a - b : b - a; }
#endif

API const char *face_version(void) { return FACESDK_VERSION; }

/* The model is a square of grey values, `side` wide. Returns the mismatch at the best place, or -1. */
API int face_detect(const unsigned char *image, int width, int height, const unsigned char *model, int side,
                    int *best_x, int *best_y) {
    int best = -1;
    for (int y = 0; y + side <= height; y++) {
        for (int x = 0; x + side <= width; x++) {
            int mismatch = 0;
            for (int i = 0; i < side * side; i++)
                mismatch += distance(image[(y + i / side) * width + x + i % side], model[i]);
            if (best < 0 || mismatch < best) best = mismatch, *best_x = x, *best_y = y;
        }
    }
    return best;
}
