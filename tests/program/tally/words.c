/* The program's own library, which must stay as secret as its executable. */
#include <ctype.h>
#include <stdio.h>

int count_words(FILE *file) {
    int count = 0, inside = 0;
    for (int c; (c = getc(file)) != EOF; inside = !isspace(c)) count += !inside && !isspace(c);
    return count;
}
