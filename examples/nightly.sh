#!/usr/bin/env bash
# Usage: nightly.sh TABLE [DAY]. Trains on the four weeks of a Delta or Iceberg table that end two
# days before DAY, promotes that model if it does as well as the champion on the day in between, and
# scores DAY. Exits with 3 if the champion stays. The table has the columns id, day, country and fraud.
set -euo pipefail
table=$1 today=${2:-$(date +%F)}
yesterday=$(date -d "$today - 1 day" +%F) first=$(date -d "$today - 29 days" +%F)

copse train "$table" --where "day >= $first and day < $yesterday" --label fraud --drop id,day \
    --sample-negatives 0.2 --min-category-count 20 --valid-fraction 0.1 --early-stopping 20 \
    -p eval_metric=aucpr --model challenger.ubj --record "record-$today.json"

status=0
if [[ -f champion.ubj ]]; then
    copse evaluate "$table" --where "day = $yesterday" --model champion.ubj --model challenger.ubj \
        --by country --metric aucpr,recall@0.9,ece --require "aucpr >= first - 0.01" \
        --report "report-$today.html" || status=$?
fi
case $status in
0) mv challenger.ubj champion.ubj ;;
3) echo "The champion stays; report-$today.html says why" >&2 ;;
*) exit "$status" ;;
esac

copse predict "$table" --where "day = $today" --model champion.ubj --keep id --reasons 3 \
    --out scores --overwrite
exit "$status"
