/* The models, as a careful person would write them in plain C, with reals in float64.
   Usage: baselines NAME SIZE STEPS WORLDS SEED. It prints CPU seconds, and then the mean and the
   standard deviation of the worlds' answers. */
#include "plain.h"

#include "individuals.c"
#include "lattices.c"
#include "populations.c"

#define MODEL(name) {#name, name}
static const struct { const char *name; double (*run)(int size, int steps); } MODELS[] = {
    MODEL(contact), MODEL(selection), MODEL(schelling), MODEL(pursuit), MODEL(grazing), MODEL(spots),
    MODEL(spread), MODEL(fire), MODEL(plankton), MODEL(ricker), MODEL(sir), MODEL(evolution),
};

int main(int count, char **word) {
    for (size_t m = 0; count == 6 && m < sizeof MODELS / sizeof *MODELS; m++) {
        if (strcmp(word[1], MODELS[m].name)) continue;
        int size = atoi(word[2]), steps = atoi(word[3]), worlds = atoi(word[4]);
        double mean = 0, squares = 0;
        state += (uint64_t)atoi(word[5]) << 40; /* so seeds are at least 2^40 draws apart */
        for (int world = 1; world <= worlds; world++) {
            double answer = MODELS[m].run(size, steps), change = answer - mean;
            mean += change / world, squares += change * (answer - mean);
        }
        printf("%.9g %.17g %.17g\n", (double)clock() / CLOCKS_PER_SEC, mean, sqrt(squares / worlds));
        return 0;
    }
    fputs("Usage: baselines NAME SIZE STEPS WORLDS SEED\n", stderr);
    return 2;
}
