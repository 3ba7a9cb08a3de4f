# Reads five rows for each bug and search, sorted by bug, search and seeds, and compares the medians.
# A miss counts as its 10,000 seeds, and Reloop's four profile runs count too.
BEGIN {
    print "| Bug | Plain random | Reloop |"
    print "|---|--:|--:|"
}
++trials[$1, $2] == 3 {
    runs[$1] = $6 + ($1 == "reloop" ? 4 : 0)
    logs[$1] += log(runs[$1])
    found[$1] += $5 == "failed"
    if ($1 == "reloop") {
        bugs++
        printf "| `%s` | %d | %d |\n", $2, runs["random"], runs["reloop"]
    }
}
END {
    printf "\nOf %d bugs, the plain random search finds %d and Reloop %d.\n", bugs, found["random"], found["reloop"]
    printf "The geometric means are %.1f runs and %.1f.\n", exp(logs["random"] / bugs), exp(logs["reloop"] / bugs)
    exit NR != 10 * bugs
}
