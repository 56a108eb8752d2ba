#include "table/faults.h"

#include <sys/param.h>

/* One file that always fails is met twice: when the table is read, and when it is salvaged. */
enum { MOST_LAPSES = 2 };

bool fault_is_refusal(const struct err *err) {
    return err->code == ERR_CORRUPT || err->code == ERR_UNSUPPORTED;
}

void faults_note(struct faults *faults, const struct err *err) {
    if (err->code == ERR_UNSUPPORTED)
        faults->table->unread = MAX(faults->table->unread, UNREAD_UNDECODED);
    faults->lapses += err_may_pass(err->code);
    if (faults->worst.code == ERR_NONE || err->code == ERR_CANCELLED ||
        (fault_is_refusal(&faults->worst) && !fault_is_refusal(err)))
        faults->worst = *err;
}

bool faults_allow_more(const struct faults *faults) {
    return faults->worst.code != ERR_CANCELLED && faults->lapses <= MOST_LAPSES;
}
