#!/bin/sh
# Links the user's read-only cache into the command's own CARGO_HOME, then runs the real cargo.
here=${0%/*}
own=${CARGO_HOME:-$HOME/.cargo}
user=$VOLERY_CARGO_CACHE

if [ -n "$user" ] && [ "$own" != "$user" ] && [ ! -e "$here/.linked" ]; then
    mkdir -p "$own/registry/cache" "$own/registry/index" "$own/git/db"
    # Cargo replaces a link in its index when it cannot write through it.
    cp -Rsn "$user/registry/cache" "$user/registry/index" "$own/registry/"
    if [ "$CARGO_NET_OFFLINE" = true ]; then
        for repository in "$user"/git/db/*; do
            [ -d "$repository" ] && ln -s "$repository" "$own/git/db/"
        done
    else
        # Cargo fetches into these, which it cannot do through a link.
        find "$own/git/db" -type l -delete
    fi
    touch "$here/.linked"
fi 2>/dev/null

rest=:$PATH:
while [ "${rest#*":$here:"}" != "$rest" ]; do
    rest=${rest%%":$here:"*}:${rest#*":$here:"}
done
rest=${rest#:}
PATH=${rest%:}
exec cargo "$@"
