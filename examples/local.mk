EXTRA_DIST += examples/demo.sh examples/python/motto.py examples/deployment/kubernetes.yaml

include examples/store/local.mk
include examples/flash-sale/local.mk
include examples/forking/local.mk
include examples/scheduler/local.mk
