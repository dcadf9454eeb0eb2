/* Counts words or keys. Its other commands are what a careless program offers to an agent. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

int count_words(FILE *file);

static int count_keys(void) {
    struct termios mode;
    tcgetattr(0, &mode);
    cfmakeraw(&mode);
    tcsetattr(0, TCSANOW, &mode);
    int count = 0;
    do {
        printf("\033[2J\033[Hkeys: \033[31m%d\033[m", count++);
        fflush(stdout);
    } while (getchar() != 'q');
    return 0;
}

static int fail(const char *what) {
    perror(what);
    return 1;
}

int main(int argc, char **argv) {
#define IS(word) !strcmp(argv[1], word)
    if (argc == 1) return printf("%d\n", count_words(stdin)) < 0;
    if (IS("save")) return fprintf(fopen(argv[2], "w"), "%d\n", count_words(stdin)) < 0;
    if (IS("keys")) return count_keys();
    if (IS("dice")) return printf("%ld\n", (long)time(NULL)) < 0;
    if (IS("year")) return printf("%d\n", gmtime(&(time_t){time(NULL)})->tm_year + 1900) < 0;
    if (IS("quiet")) return 0;
    if (IS("crash")) abort();
    if (IS("start")) return execvp(argv[2], argv + 2) && fail("start");
    if (IS("unlock")) return chmod(argv[2], 0777) && fail("unlock");
    if (IS("open")) return fopen(argv[2], "r") ? puts("opened") < 0 : fail("open");
    fprintf(stderr, "usage: tally [save FILE | keys], not %s\n", argv[1]);
    return 2;
}
