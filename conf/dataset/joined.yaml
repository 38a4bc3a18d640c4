# Several datasets as one; dataset=[a,b] is short for it.
defaults: [_base, _self_]

name: null # by default theirs
format: joined
parts: [] # names, or mappings such as {format:yolo,path:smears}
