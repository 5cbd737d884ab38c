/* The models of populations.py. */

static double ricker(int size, int steps) { /* the mean abundance */
    double n = 50, sum = 0;
    for (int t = 0; t < steps; t++) n *= exp(0.8 * (1 - n / 100) + 0.2 * normal()), sum += n;
    return sum / steps;
}

static double sir(int n, int steps) { /* the mean of new cases in a step */
    int well = n - 10, sick = 10, immune = 0;
    double cases = 0;
    for (int t = 0; t < steps; t++) {
        int infected = binomial(well, -expm1(-(0.3 * sick / n + 0.0001)));
        int recovered = binomial(sick, 0.1), waned = binomial(immune, 0.01);
        well += waned - infected, sick += infected - recovered, immune += recovered - waned, cases += infected;
    }
    return cases / steps;
}

static double evolution(int size, int steps) { /* the last head count */
    int n = size, room = 4 * size, *counts = malloc(4 * steps);
    double *beak = malloc(8 * room), *young = malloc(8 * room);
    for (int i = 0; i < n; i++) beak[i] = 0.1 * normal();
    for (int t = 0; t < steps; t++) {
        int kept = 0, born = 0;
        double death = 0.05 + 0.13 / size * n;
        if (2 * n > room) room = 4 * n, beak = realloc(beak, 8 * room), young = realloc(young, 8 * room);
        for (int i = 0; i < n; i++) {
            if (uniform() < death) continue;
            double own = beak[kept++] = beak[i];
            if (uniform() < 0.25 * exp(-(own - 0.5) * (own - 0.5))) young[born++] = own + 0.1 * normal();
        }
        memcpy(beak + kept, young, 8 * born), counts[t] = n = kept + born;
    }
    n = counts[steps - 1];
    free(beak), free(young), free(counts);
    return n;
}
