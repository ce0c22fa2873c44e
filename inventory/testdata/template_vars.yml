n: 5
f: 1.30
s: Hello World
digits: "42"
yes_: yes
nothing: null
empty: ""
l: [3, 1, 2]
words: [b, A, c, a]
d: {b: 1, a: {x: [1, 2], y: z}}
users: [{name: ann, uid: 2, admin: true, team: x}, {name: bob, uid: 1, admin: false, team: y}, {name: cy, uid: 3, team: x}]
via: "{{ n }}"
via_null: "{{ nothing }}"
via_list: "{{ l }}"
broken: "{{ missing }}"
nested: {ok: "{{ n }}", text: "n={{ n }}"}
list_text: "[1, 2]"
raw_text: !unsafe "{{ n }}"
net: 10.8.0.0/18
