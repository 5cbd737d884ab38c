/* The models of individuals.py. */

static double contact(int n, int steps) { /* the share ever infected */
    double side = 10 * sqrt(n), *x = malloc(8 * n), *y = malloc(8 * n), ever = 0;
    int bins = side / 20, *start = malloc(4 * (bins * bins + 2)), *order = malloc(4 * n);
    char *now = malloc(n), *was = malloc(n);
    for (int i = 0; i < n; i++) x[i] = side * uniform(), y[i] = side * uniform(), now[i] = uniform() < 0.02;
    while (steps--) {
        for (int i = 0; i < n; i++) x[i] = wrap(x[i] + 5 * normal(), side), y[i] = wrap(y[i] + 5 * normal(), side);
        bin(n, x, y, side, bins, start, order), memcpy(was, now, n);
        for (int i = 0; i < n; i++) {
            if (was[i] == 1 && uniform() < 0.05) now[i] = 2;
            if (was[i]) continue;
            int sick = 0, column = x[i] / side * bins, row = y[i] / side * bins;
            for (int r = row - 1; r <= row + 1; r++)
                for (int c = column - 1; c <= column + 1; c++) {
                    int b = (r + bins) % bins * bins + (c + bins) % bins;
                    for (int k = start[b]; k < start[b + 1]; k++) {
                        int j = order[k];
                        double dx = gap(x[j] - x[i], side), dy = gap(y[j] - y[i], side);
                        sick += (dx * dx + dy * dy <= 400) & (was[j] == 1);
                    }
                }
            if (sick && uniform() < -expm1(-0.008 * sick)) now[i] = 1;
        }
    }
    for (int i = 0; i < n; i++) ever += now[i] > 0;
    free(x), free(y), free(start), free(order), free(now), free(was);
    return ever / n;
}

static double selection(int n, int steps) { /* the mean cover of the places chosen */
    enum { CELLS = 200 };
    static double cover[CELLS * CELLS];
    double side = CELLS * 30, *x = malloc(8 * n), *y = malloc(8 * n), used = 0;
    for (int r = 0; r < CELLS; r++)
        for (int c = 0; c < CELLS; c++) cover[r * CELLS + c] = 0.5 + 0.5 * sin(r * M_PI / 10) * sin(c * M_PI / 10);
    for (int i = 0; i < n; i++) x[i] = side * uniform(), y[i] = side * uniform();
    for (int t = 0; t < steps; t++)
        for (int i = 0; i < n; i++) {
            int row = y[i] / 30, column = x[i] / 30, east = 0, north = 0;
            double total = 0, there = 0;
            for (int k = 0; k < 10; k++) {
                int e = (int)(7 * uniform()) - 3, s = (int)(7 * uniform()) - 3;
                double value = cover[(row + s + CELLS) % CELLS * CELLS + (column + e + CELLS) % CELLS];
                double weight = exp(2 * value);
                total += weight;
                if (uniform() * total < weight) east = e, north = s, there = value;
            }
            x[i] = wrap(x[i] + 30 * east, side), y[i] = wrap(y[i] + 30 * north, side), used += there;
        }
    free(x), free(y);
    return used / n / steps;
}

static double schelling(int side, int steps) { /* the mean number of neighbours who are alike */
    int n = side * side * 4 / 5, w = side + 2, *plot = malloc(4 * n), *left = malloc(4 * n);
    int around[8] = {-w - 1, -w, -w + 1, -1, 1, w - 1, w, w + 1};
    char *owner = calloc(w * w, 1), *group = malloc(n), *alike = calloc(n, 1); /* an owner of 0 is nobody */
    double sum = 0;
    for (int i = 0; i < n; i++) group[i] = 1 + (uniform() < 0.5), plot[i] = -1;
    while (steps--) {
        int leaving = 0;
        for (int i = 0; i < n; i++) {
            if (plot[i] >= 0) continue;
            int tried = (1 + (int)(side * uniform())) * w + 1 + (int)(side * uniform());
            if (!owner[tried]) owner[tried] = group[i], plot[i] = tried;
        }
        JOIN_EDGES(owner, side);
        for (int i = 0; i < n; i++) {
            if (plot[i] < 0) continue;
            int near = 0, same = 0;
            for (int k = 0; k < 8; k++) near += owner[plot[i] + around[k]] > 0, same += owner[plot[i] + around[k]] == group[i];
            alike[i] = same;
            if (same < 0.5 * near || uniform() < 0.01) left[leaving++] = plot[i], plot[i] = -1;
        }
        while (leaving--) owner[left[leaving]] = 0;
    }
    for (int i = 0; i < n; i++) sum += alike[i];
    free(plot), free(left), free(owner), free(group), free(alike);
    return sum / n;
}

typedef struct { double *x, *y, side; int bins, *start, *order; char *dead; } Hares;

/* The nearest living hare within a radius that is at most a bin's side, or -1. */
static inline int nearest_hare(Hares *h, double x, double y, double radius) {
    int found = -1, bins = h->bins, column = x / h->side * bins, row = y / h->side * bins;
    double least = radius * radius;
    for (int r = row - 1; r <= row + 1; r++)
        for (int c = column - 1; c <= column + 1; c++) {
            int b = (r + bins) % bins * bins + (c + bins) % bins;
            for (int k = h->start[b]; k < h->start[b + 1]; k++) {
                int j = h->order[k];
                double dx = gap(h->x[j] - x, h->side), dy = gap(h->y[j] - y, h->side);
                if (dx * dx + dy * dy <= least && !h->dead[j]) least = dx * dx + dy * dy, found = j;
            }
        }
    return found;
}

static double pursuit(int size, int steps) { /* the meals of a lynx in a step */
    int n = size, lynx = size / 25, room = 2 * size, *target = malloc(4 * lynx);
    double side = 50 * sqrt(size), *x = malloc(8 * room), *y = malloc(8 * room), meals = 0;
    double *lx = malloc(8 * lynx), *ly = malloc(8 * lynx);
    int bins = side / 100;
    Hares h = {x, y, side, bins, malloc(4 * (bins * bins + 2)), malloc(4 * room), calloc(room, 1)};
    for (int i = 0; i < n; i++) x[i] = side * uniform(), y[i] = side * uniform();
    for (int i = 0; i < lynx; i++) lx[i] = side * uniform(), ly[i] = side * uniform();
    for (int t = 0; t < steps; t++) {
        double birth = 0.1 * (1 - (double)n / size);
        for (int i = 0, adults = n; i < adults; i++) {
            x[i] = wrap(x[i] + 20 * normal(), side), y[i] = wrap(y[i] + 20 * normal(), side);
            if (uniform() < birth) x[n] = x[i], y[n++] = y[i];
        }
        bin(n, x, y, side, bins, h.start, h.order);
        for (int i = 0; i < lynx; i++) {
            int j = nearest_hare(&h, lx[i], ly[i], 100);
            double dx, dy;
            target[i] = -1;
            if (j >= 0 && uniform() < 0.8) {
                dx = gap(x[j] - lx[i], side), dy = gap(y[j] - ly[i], side);
                double far = sqrt(dx * dx + dy * dy);
                if (far > 30) dx *= 30 / far, dy *= 30 / far;
                if (far <= 35) target[i] = j;
            } else {
                double heading = 2 * M_PI * uniform();
                dx = 30 * cos(heading), dy = 30 * sin(heading);
            }
            lx[i] = wrap(lx[i] + dx, side), ly[i] = wrap(ly[i] + dy, side);
        }
        for (int i = 0; i < lynx; i++) {
            int j = target[i];
            if (j >= 0 && h.dead[j]) j = nearest_hare(&h, lx[i], ly[i], 5);
            if (j >= 0) h.dead[j] = 1, meals++;
        }
        for (int i = n - 1; i >= 0; i--)
            if (h.dead[i]) h.dead[i] = 0, x[i] = x[--n], y[i] = y[n];
    }
    free(target), free(x), free(y), free(lx), free(ly), free(h.start), free(h.order), free(h.dead);
    return meals / lynx / steps;
}

static double grazing(int cells, int steps) { /* the last head count */
    typedef struct { double x, y, fat; int cell; } Goose;
    int area = cells * cells, n = area / 5, room = 4 * n, *eaters = calloc(area, 4);
    double side = 10 * cells, *grass = malloc(8 * area);
    Goose *geese = malloc(sizeof(Goose) * room);
    for (int c = 0; c < area; c++) grass[c] = 0.5;
    for (int i = 0; i < n; i++) geese[i] = (Goose){side * uniform(), side * uniform(), 1};
    while (steps--) {
        if (2 * n > room) room = 4 * n, geese = realloc(geese, sizeof(Goose) * room);
        for (int c = 0; c < area; c++) { /* The last step's meals are taken in the same pass. */
            double rest = grass[c] - 0.3 * eaters[c];
            rest = rest > 0 ? rest : 0;
            grass[c] = rest + (0.1 * rest + 0.01) * (1 - rest), eaters[c] = 0;
        }
        for (Goose *g = geese; g < geese + n; g++) {
            g->x = wrap(g->x + 10 * (2 * uniform() - 1), side), g->y = wrap(g->y + 10 * (2 * uniform() - 1), side);
            eaters[g->cell = (int)(g->y / 10) * cells + (int)(g->x / 10)]++;
        }
        for (int i = n - 1; i >= 0; i--) {
            Goose *g = geese + i;
            double share = grass[g->cell] / eaters[g->cell];
            g->fat += (share < 0.3 ? share : 0.3) - 0.15;
            if (g->fat < 0) *g = geese[--n];
            else if (g->fat > 4) g->fat /= 2, geese[n++] = *g;
        }
    }
    free(eaters), free(grass), free(geese);
    return n;
}
