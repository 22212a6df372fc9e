subdir('reference')
subdir('gpu')
