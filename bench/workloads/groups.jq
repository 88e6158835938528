[range(60000) | {id: ., name: "item-\(. * 7919 % 5003)", tags: [. % 7, . % 13]}]
| group_by(.name) | map({name: .[0].name, ids: map(.id), text: tojson}) | length
