#!/bin/sh
# Passes if the latest edit of each file is right, and writes in the journal which edit it passed.
for file; do
	turn='' state=''
	while read -r a b; do turn=$a state=$b; done <"$file"
	[ "$state" = right ] || exit 1
	echo "passed $turn $file" >>"${0%/bin/*}/journal"
done
