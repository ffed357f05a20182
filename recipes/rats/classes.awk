# Given a list twice, relabel each clip as CONDITION:LANGUAGE. Classes of under `least` clips go.
BEGIN { FS = OFS = "\t" }
FNR == 1 {
    for (i = 1; i <= NF; i++) column[$i] = i
    if (NR > FNR) print
    next
}
{ class = $column["condition"] ":" $column["language"] }
NR == FNR { clips[class]++; next }
clips[class] >= least { $column["language"] = class; print }
