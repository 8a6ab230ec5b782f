"""The compiled loop that applies each column's split and keeps an eye on its health."""

from isingwatch.arrays import Floats, Integers, Spins
from isingwatch.compiling import kernel
from isingwatch.encoding.splits import Method

# Rows of the table of numbers that describes the columns. They are part of the saved formats.
CUT, LOW, HIGH, PREVIOUS = range(4)
# Rows of the table of counts.
METHOD, TRAINED_ON, PATIENCE, SILENT_FOR, SILENCE_LIMIT, STUCK_FOR, STUCK_LIMIT = range(7)


@kernel
def encode_rows(
    values: Floats, first_row: int, numbers: Floats, counts: Integers, cycle: Floats, spins: Spins
) -> int:
    """Fill `spins`, stopping after a row on which a column needs attention.

    Return the number of rows done, negated if the last of them needs attention. A column's patience
    runs down with each value that its split did not foresee, or with every value while it is young.
    """
    for row in range(values.shape[0]):
        phase = (first_row + row) % cycle.shape[0]
        attention = False
        for column in range(values.shape[1]):
            value = values[row, column]
            if value != value:
                spins[row, column] = 0
                counts[SILENT_FOR, column] += 1
                attention |= counts[SILENT_FOR, column] == counts[SILENCE_LIMIT, column]
                continue
            step = value - numbers[PREVIOUS, column]
            numbers[PREVIOUS, column] = value
            stuck_before = counts[STUCK_FOR, column]
            stuck = (stuck_before + 1) * int(step == 0)
            attention |= (stuck >= counts[STUCK_LIMIT, column]) != (
                stuck_before >= counts[STUCK_LIMIT, column]
            )
            attention |= counts[SILENT_FOR, column] >= counts[SILENCE_LIMIT, column]
            counts[STUCK_FOR, column] = stuck
            counts[SILENT_FOR, column] = 0

            method, low = counts[METHOD, column], numbers[LOW, column]
            cut = numbers[CUT, column] + cycle[phase, column]
            spin, tiring = 1 if value > cut else -1, True
            if method == Method.TWO_VALUED:
                tiring = (value != low) & (value != numbers[HIGH, column])
            elif method == Method.STEP:
                spin = (int(step > cut) - int(step < cut)) * int(step != 0)
            elif method == Method.INCREMENT:
                spin = int(step > cut) - int(step <= cut)
            elif method == Method.CONSTANT:
                tiring = value != low
                spin = 1 if tiring != (low > 0) else -1
            elif method == Method.COUNTER:
                spin, tiring = 0, abs(step - low) > 1e-3 * abs(low)
            elif method == Method.WAITING:
                spin = 0
            spins[row, column] = spin
            if tiring:
                counts[PATIENCE, column] -= 1
                attention |= counts[PATIENCE, column] == 0
        if attention:
            return -(row + 1)
    return len(values)
