/* An objective and a metric of one's own:
 *
 *     copse train DATA --label y --model model.ubj -p objective=binary:logistic \
 *         --objective losses_plugin.so:logistic --metric losses_plugin.so:brier
 */
#include <copse_plugin.h>
#include <math.h>

static float weight_of(const copse_rows *rows, size_t row) {
    return rows->weights != NULL ? rows->weights[row] : 1;
}

static float sigmoid(float margin) {
    return 1 / (1 + expf(-margin));
}

COPSE_OBJECTIVE(squared) {
    if (rows->outputs != 1)
        return rows->fail(rows, "it takes one output, not %zu", rows->outputs);
    for (size_t row = 0; row < rows->count; row++) {
        gradients[row] = (rows->predictions[row] - rows->labels[row]) * weight_of(rows, row);
        hessians[row] = weight_of(rows, row);
    }
    return 0;
}

COPSE_OBJECTIVE(logistic) {
    if (rows->outputs != 1)
        return rows->fail(rows, "it takes one output, not %zu", rows->outputs);
    for (size_t row = 0; row < rows->count; row++) {
        float probability = sigmoid(rows->predictions[row]);
        gradients[row] = (probability - rows->labels[row]) * weight_of(rows, row);
        hessians[row] = fmaxf(probability * (1 - probability), 1e-16F) * weight_of(rows, row);
    }
    return 0;
}

/* Beside an objective of one's own, the predictions are margins. */
COPSE_METRIC(brier) {
    double total = 0, weight = 0;
    for (size_t row = 0; row < rows->count; row++) {
        double miss = sigmoid(rows->predictions[row]) - rows->labels[row];
        total += miss * miss * weight_of(rows, row);
        weight += weight_of(rows, row);
    }
    *score = total / weight;
    return 0;
}
