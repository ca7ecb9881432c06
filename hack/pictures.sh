#!/usr/bin/env bash
# Draws the manual's pictures: each is the first plot of a report of headroom simulate. Arguments name those to draw.
set -euo pipefail
cd "$(dirname "$0")/.."
export CGO_ENABLED=0
go build -o bin/ ./cmd/headroom
wanted=" $* "

# picture NAME FLAG...
picture() {
  [[ $wanted == "  " || $wanted == *" $1 "* ]] || return 0
  bin/headroom simulate --report bin/report.html "${@:2}"
  grep -om1 'base64,[^"]*' bin/report.html | sed 's/^base64,//; s/&#43;/+/g' | base64 --decode |
    sed 's/font-family:Liberation Sans/&,Arial,sans-serif/' >"docs/pictures/$1.svg"
}

picture auto --bundled code
picture pool --bundled functions --gpus 60 --set keep-warm=2h

# Twelve minutes of 10 requests a second, of 1 s each.
picture rollout --trace - --warmup 8m --rollout-at 9m --startup 10s --set inherit-scale=true < <(echo time,duration && seq -f '%.1f,1' 0 0.1 720)
