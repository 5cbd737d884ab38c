/* The models of lattices.py. Each map has a border, which holds a copy of the opposite edge. */

static double spots(int n, int steps) { /* Gray and Scott's model by Euler's method: the mean of v */
    int w = n + 2;
    double *all = calloc(4 * w * w, 8), *u = all, *v = u + w * w, *nu = v + w * w, *nv = nu + w * w, sum = 0, *swap;
    for (int r = 0; r < n; r++)
        for (int c = 0; c < n; c++) {
            int seeded = r % 32 < 8 && c % 32 < 8;
            u[(r + 1) * w + c + 1] = seeded ? 0.5 : 1, v[(r + 1) * w + c + 1] = seeded ? 0.25 : 0;
        }
    while (steps--) {
        for (double *f = u; f; f = f == u ? v : NULL) {
            for (int r = 1; r <= n; r++) f[r * w] = f[r * w + n], f[r * w + n + 1] = f[r * w + 1];
            memcpy(f, f + n * w, 8 * w), memcpy(f + (n + 1) * w, f + w, 8 * w);
        }
        for (int r = 1; r <= n; r++)
#pragma GCC ivdep
            for (int i = r * w + 1; i <= r * w + n; i++) {
                double made = u[i] * v[i] * v[i];
                nu[i] = u[i] + 0.16 * (u[i - 1] + u[i + 1] + u[i - w] + u[i + w] - 4 * u[i]) - made + 0.035 * (1 - u[i]);
                nv[i] = v[i] + 0.08 * (v[i - 1] + v[i + 1] + v[i - w] + v[i + w] - 4 * v[i]) + made - 0.095 * v[i];
            }
        swap = u, u = nu, nu = swap, swap = v, v = nv, nv = swap;
    }
    for (int r = 1; r <= n; r++)
        for (int c = 1; c <= n; c++) sum += v[r * w + c];
    free(all);
    return sum / n / n;
}

static void hills(double *map, int n, double mean, double height) {
    double *wave = malloc(8 * n);
    for (int i = 0; i < n; i++) wave[i] = sin(i * M_PI / 10);
    for (int r = 0; r < n; r++)
        for (int c = 0; c < n; c++) map[(r + 1) * (n + 2) + c + 1] = mean + height * wave[r] * wave[c];
    free(wave);
}

static double mean_inside(double *map, int n) {
    double sum = 0;
    for (int r = 1; r <= n; r++)
        for (int c = 1; c <= n; c++) sum += map[r * (n + 2) + c];
    return sum / n / n;
}

static double spread(int n, int steps) { /* the mean abundance */
    int w = n + 2;
    double *all = calloc(3 * w * w, 8), *u = all, *next = u + w * w, *growth = next + w * w, *swap;
    hills(growth, n, 0, 0.2);
    for (int i = 0; i < w * w; i++) u[i] = 0.5;
    while (steps--) {
        JOIN_EDGES(u, n);
        for (int r = 1; r <= n; r++)
#pragma GCC ivdep
            for (int i = r * w + 1; i <= r * w + n; i++)
                next[i] = u[i] + u[i] * (growth[i] - 0.2 * u[i]) + 0.1 * (u[i - 1] + u[i + 1] + u[i - w] + u[i + w] - 4 * u[i]);
        swap = u, u = next, next = swap;
    }
    double mean = mean_inside(u, n);
    free(all);
    return mean;
}

static double fire(int n, int steps) { /* the mean of the cells' codes */
    enum { EMPTY, TREE, BURNING };
    int w = n + 2;
    char *all = calloc(2 * w * w, 1), *now = all, *next = all + w * w, *swap;
    double sum = 0;
    for (int i = 0; i < w * w; i++) now[i] = uniform() < 0.4;
    while (steps--) {
        JOIN_EDGES(now, n);
        for (int r = 1; r <= n; r++)
            for (int i = r * w + 1; i <= r * w + n; i++) {
                if (now[i] == BURNING) next[i] = EMPTY;
                else if (now[i] == EMPTY) next[i] = uniform() < 0.02 ? TREE : EMPTY;
                else {
                    int near = now[i - 1] == BURNING || now[i + 1] == BURNING || now[i - w] == BURNING || now[i + w] == BURNING;
                    next[i] = near || uniform() < 0.0002 ? BURNING : TREE;
                }
            }
        swap = now, now = next, next = swap;
    }
    for (int r = 1; r <= n; r++)
        for (int c = 1; c <= n; c++) sum += now[r * w + c];
    free(all);
    return sum / n / n;
}

/* Each of `state` and `rate` is the map of algae, followed by that of daphnia. */
static void plankton_rates(int n, double *restrict state, double *restrict nutrient, double *restrict rate) {
    int w = n + 2;
    double *a = state, *d = state + w * w;
    JOIN_EDGES(a, n);
    JOIN_EDGES(d, n);
    for (int r = 1; r <= n; r++)
#pragma GCC ivdep
        for (int i = r * w + 1; i <= r * w + n; i++) {
            double eaten = 0.2 * a[i] * d[i] / (1 + 0.2 * 5 * a[i]);
            rate[i] = 0.1 * a[i] * (1 - a[i] / nutrient[i]) - eaten + 0.05 * (a[i - 1] + a[i + 1] + a[i - w] + a[i + w] - 4 * a[i]);
            rate[w * w + i] = 0.5 * eaten - 0.03 * d[i] + 0.1 * (d[i - 1] + d[i + 1] + d[i - w] + d[i + w] - 4 * d[i]);
        }
}

static double plankton(int n, int steps) { /* by the classical Runge-Kutta method: the mean of daphnia */
    int cells = (n + 2) * (n + 2), m = 2 * cells;
    double *u = calloc(4 * m + cells, 8), *trial = u + m, *k = trial + m, *sum = k + m, *nutrient = sum + m;
    hills(nutrient, n, 1, 0.5);
    for (int i = 0; i < cells; i++) u[i] = 0.5, u[cells + i] = 0.2;
    while (steps--) {
        plankton_rates(n, u, nutrient, k);
        for (int i = 0; i < m; i++) sum[i] = k[i], trial[i] = u[i] + k[i] / 2;
        plankton_rates(n, trial, nutrient, k);
        for (int i = 0; i < m; i++) sum[i] += 2 * k[i], trial[i] = u[i] + k[i] / 2;
        plankton_rates(n, trial, nutrient, k);
        for (int i = 0; i < m; i++) sum[i] += 2 * k[i], trial[i] = u[i] + k[i];
        plankton_rates(n, trial, nutrient, k);
        for (int i = 0; i < m; i++) u[i] += (sum[i] + k[i]) * (1.0 / 6);
    }
    double mean = mean_inside(u + cells, n);
    free(u);
    return mean;
}
