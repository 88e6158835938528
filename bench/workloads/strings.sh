declare -A seen
for ((i = 0; i < 60000; i++)); do
    word="item-$((i * 7919 % 5003))"
    seen[${word//3/x}]+="${i: -1}"
done
echo "${#seen[@]}"
