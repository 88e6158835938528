# Random trees of arrays and objects, which jq prints, compares and frees by recursion.
def tree($seed; $depth):
  (($seed * 75 + 74) % 65537) as $next
  | if $depth == 0 then "leaf\($seed)"
    elif $seed % 2 == 0 then [tree($next; $depth - 1), tree($next + 7; $depth - 1)]
    else {a: tree($next; $depth - 1), b: tree($next + 11; $depth - 1)} end;
[range(4) as $n | tree($n * 977; 14) | . as $t | (tojson | fromjson) == $t] | length
