/* Classifies a photograph with the model that export_classifier.py writes. It reads the photograph
 * with stb_image, from Debian's libstb-dev.
 *
 *     classify classifier.wick classifier.txt cat.jpg */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wick/runtime.h>

#define STB_IMAGE_IMPLEMENTATION
#include <stb/stb_image.h>

enum { COLOURS = 3 };

static void die(const char* subject, const char* cause) {
  fprintf(stderr, "%s: %s\n", subject, cause);
  exit(EXIT_FAILURE);
}

static void check(wick_status status) {
  if (status != WICK_OK) die("classify", wick_last_error());
}

/* Fills the square with the middle of the photograph. Each pixel is the mean of those it covers. */
static void shrink(const unsigned char* pixels, long width, long height, unsigned char* square,
                   long side) {
  const long crop = width < height ? width : height;
  pixels += ((height - crop) / 2 * width + (width - crop) / 2) * COLOURS;
  for (long i = 0; i < side * side * COLOURS; ++i) {
    const long row = i / COLOURS / side, column = i / COLOURS % side;
    long sum = 0, covered = 0;
    for (long y = row * crop / side; y * side < (row + 1) * crop; ++y) {
      for (long x = column * crop / side; x * side < (column + 1) * crop; ++x, ++covered)
        sum += pixels[(y * width + x) * COLOURS + i % COLOURS];
    }
    square[i] = (unsigned char)((sum + covered / 2) / covered);
  }
}

/* The labels are the lines of a file. */
static void print_label(const char* path, int64_t label, float probability) {
  FILE* file = fopen(path, "r");
  char line[1024] = "";
  for (int64_t number = 0; number <= label; ++number) {
    if (file == NULL || fgets(line, sizeof line, file) == NULL) die(path, "cannot read the label");
  }
  fclose(file);
  printf("%5.1f%%  %.*s\n", 100 * probability, (int)strcspn(line, "\r\n"), line);
}

int main(int argc, char** argv) {
  if (argc != 4) die("usage", "classify MODEL.wick LABELS.txt PHOTOGRAPH");
  wick_model* model;
  wick_session* session;
  check(wick_model_open(argv[1], NULL, &model));
  check(wick_session_create(model, 0, &session));
  const wick_port* port = wick_model_input(model, 0);
  if (port == NULL || port->dtype != WICK_UINT8) die(argv[1], "it takes no image");

  int width, height;
  unsigned char* pixels = stbi_load(argv[3], &width, &height, NULL, COLOURS);
  if (pixels == NULL) die(argv[3], stbi_failure_reason());
  const int64_t side = port->example[0];
  const wick_tensor image = {WICK_UINT8, 3, {side, side, COLOURS}, malloc(side * side * COLOURS)};
  if (image.data == NULL) die("classify", "out of memory");
  shrink(pixels, width, height, image.data, side);

  wick_tensor best[2]; /* Probabilities, and their labels. */
  check(wick_session_run(session, &image, 1, best, 2));
  for (int64_t i = 0; i < best[0].shape[0]; ++i)
    print_label(argv[2], ((const int64_t*)best[1].data)[i], ((const float*)best[0].data)[i]);

  free(image.data);
  stbi_image_free(pixels);
  wick_session_destroy(session);
  wick_model_close(model);
  return EXIT_SUCCESS;
}
