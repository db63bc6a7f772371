from pipeops.ops import *
