# Writes page/page.html to OUTPUT as a C++ string literal, with the files that it names inside it.
set(folder ${CMAKE_CURRENT_LIST_DIR}/page)
file(READ ${folder}/page.html page)

function(inline pattern element)
  string(REGEX MATCHALL ${pattern} tags "${page}")
  foreach(tag IN LISTS tags)
    string(REGEX REPLACE ${pattern} "\\1" name ${tag})
    file(READ ${folder}/${name} text)
    string(REPLACE ${tag} "<${element}>\n${text}</${element}>" page "${page}")
  endforeach()
  set(page "${page}" PARENT_SCOPE)
endfunction()

inline("<link rel=\"stylesheet\" href=\"([a-z_.]+)\">" style)
inline("<script src=\"([a-z_.]+)\"></script>" script)
file(WRITE ${OUTPUT} "R\"page(${page})page\"\n")
