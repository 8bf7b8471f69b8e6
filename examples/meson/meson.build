project('counter', 'c')

executable('counter', '../autotools/counter.c', dependencies: [
    dependency('leasefence', version: '>= 0.2'),
    dependency('leasefence-guard', version: '>= 0.2'),
])
