subdir('reference')
subdir('codecs')
